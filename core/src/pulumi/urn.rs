//! Pulumi's resource names: `urn:pulumi:<stack>::<project>::[<ancestor type>$…]<type>::<name>`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Urn<'a> {
    /// Empty for a resource of the stack itself.
    pub parent_token: &'a str,
    pub token: &'a str,
    pub name: &'a str,
}

impl<'a> Urn<'a> {
    /// A part that is missing is empty.
    pub fn parse(urn: &'a str) -> Self {
        // The first two parts are the stack and the project. The name may itself contain `::`.
        let mut parts = urn.splitn(4, "::").skip(2);
        let mut types = parts.next().unwrap_or_default().rsplit('$');
        let name = parts.next().unwrap_or_default();
        let token = types.next().unwrap_or_default();
        let parent_token = types.next().unwrap_or_default();
        Self { parent_token, token, name }
    }

    /// The command that imports an object as a resource of this name.
    pub fn import_command(&self, token: &str, id: &str) -> String {
        let end_of_flags = [self.name, id].iter().any(|it| it.starts_with('-')).then_some("--");
        let command = ["pulumi", "import"].into_iter().chain(end_of_flags);
        k8s::text::command(command.chain([token, self.name, id]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_is_the_last_type_and_the_name_may_hold_anything() {
        let urn =
            Urn::parse("urn:pulumi:dev::app::a:b:C$kubernetes:example.com/v1:HotPatch::web::a$b/c");
        assert_eq!(
            urn,
            Urn {
                parent_token: "a:b:C",
                token: "kubernetes:example.com/v1:HotPatch",
                name: "web::a$b/c"
            }
        );
    }
}
