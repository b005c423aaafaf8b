//! `cel=<expression>`: the object's top-level fields are variables, and `self` is the whole object.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::thread;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, SourceInfo};
use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions};

use super::Outcome;
use super::cost::{self, Meter, NAMESPACES};
use super::observed::{check_status_generation, describe, is_secret};
use super::syntax::{SyntaxError, limit_nesting};
use k8s::object::Json;

const MAX_NESTING: usize = 12;
/// Bounds chains of operators and fields, which recurse without any bracket.
const MAX_DEPTH: u16 = 24;
/// Each loop inside another multiplies the work.
const MAX_NESTED_LOOPS: usize = 3;
const MAX_FIELDS_SHOWN: usize = 4;
const STACK_BYTES: usize = 32 << 20;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [extensions::strings, extensions::encoders] {
        environment.add_extension(extension).expect("the extensions add only new names");
    }
    Arc::new(environment)
});

/// Holds when it evaluates to `true`. A missing field means not yet.
#[derive(Clone, Debug)]
pub struct Cel {
    pub(super) source: String,
    program: Arc<IdedExpr>,
    /// The same program, which pays for its work.
    metered: Arc<IdedExpr>,
}

impl Cel {
    pub(super) fn parse(source: &str) -> Result<Self, SyntaxError> {
        if source.trim().is_empty() {
            return Err(SyntaxError::at(
                0,
                "expected an expression, as in cel=status.phase == 'Running'",
            ));
        }
        limit_nesting(source, MAX_NESTING)?;
        let compile = || {
            let parser =
                ENVIRONMENT.parser().max_recursion_depth(MAX_DEPTH).error_recovery_limit(1);
            let (program, positions) = parser
                .parse_with_source_info(source)
                .map_err(|errors| syntax_error(source, &errors))?;
            check(&program, &positions, 0).map(|()| (cost::meter(&program), program))
        };
        let (metered, program) = on_large_stack(compile)
            .unwrap_or_else(|| Err(SyntaxError::at(0, "the CEL parser gave up")))?;
        Ok(Self { source: source.into(), program: Arc::new(program), metered: Arc::new(metered) })
    }

    pub fn evaluate(&self, object: &Json) -> Outcome {
        self.evaluate_within(object, cost::LIMIT)
    }

    pub(super) fn evaluate_within(&self, object: &Json, limit: usize) -> Outcome {
        if let Some(stale) = check_status_generation(object) {
            return stale;
        }
        let Some(result) = on_large_stack(|| self.run(object, limit)) else {
            return Outcome::NotYet("the CEL interpreter gave up".into());
        };
        let Some(result) = result else {
            return Outcome::Invalid(format!(
                "it exceeds CEL's cost limit of {limit}; use fewer nested loops, or have it read less of the object"
            ));
        };
        match result {
            Ok(Value::Bool(true)) => {
                Outcome::Holds(self.fields_seen(object).unwrap_or_else(|| "it is true".into()))
            }
            Ok(Value::Bool(false)) => {
                Outcome::NotYet(self.fields_seen(object).unwrap_or_else(|| "it is false".into()))
            }
            Ok(Value::Null) => {
                Outcome::NotYet(self.fields_seen(object).unwrap_or_else(|| "it is null".into()))
            }
            Ok(other) => Outcome::Invalid(format!(
                "its value is of type {}, not true or false",
                other.type_of()
            )),
            Err(error) => self.explain(&error, object),
        }
    }

    /// `None` if it would cost more than `limit`.
    fn run(&self, object: &Json, limit: usize) -> Option<Result<Value, ExecutionError>> {
        let mut context = Context::with_env(Arc::clone(&ENVIRONMENT));
        let meter = Meter::install(&mut context, limit);
        let references = self.program.references();
        for name in references.variables() {
            if let Some(value) = variable(object, name) {
                context.add_variable_from_value(name, to_cel(value));
            }
        }
        Some(context.resolve(&self.metered)).filter(|_| !meter.is_exceeded())
    }

    /// Any error may come of a status that is only half written, such as a null or an empty timestamp.
    /// So none ends the wait, and each is shown.
    fn explain(&self, error: &ExecutionError, object: &Json) -> Outcome {
        let problem = match error {
            ExecutionError::NoSuchKey(_) | ExecutionError::UndeclaredReference(_) => {
                match self.fields().into_iter().find(|field| lookup(object, field).is_none()) {
                    Some(field) => {
                        return Outcome::NotYet(format!("{} is not set", field.join(".")));
                    }
                    None => "a field that it reads is not set".into(),
                }
            }
            ExecutionError::IndexOutOfBounds(_) => "it reads past the end of a list".into(),
            ExecutionError::NoSuchOverload(overload) => overload.to_string(),
            ExecutionError::FunctionError { function, .. } => {
                format!("{function}() refused its argument")
            }
            // The interpreter's other messages print whole values, escaped in a way that masking would miss.
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
                "it divides by zero".into()
            }
            _ => "it combines values whose types do not match".into(),
        };
        match self.fields_seen(object).filter(|_| !is_secret(object)) {
            Some(fields) => Outcome::NotYet(format!("{problem}: {fields}")),
            None => Outcome::NotYet(problem),
        }
    }

    fn fields_seen(&self, object: &Json) -> Option<String> {
        let show = |field: &Vec<&str>| {
            let value = lookup(object, field)
                .map_or_else(|| "not set".into(), |value| describe(value, object));
            format!("{} is {value}", field.join("."))
        };
        let shown: Vec<_> = self.fields().iter().take(MAX_FIELDS_SHOWN).map(show).collect();
        (!shown.is_empty()).then(|| shown.join(", "))
    }

    /// The dotted paths that the expression reads from the object, in the order written.
    fn fields(&self) -> Vec<Vec<&str>> {
        let mut fields = Vec::new();
        collect_fields(&self.program, &mut NAMESPACES.to_vec(), &mut fields);
        fields
    }
}

/// The library's frames are so large that input within our limits can overflow a worker thread's stack,
/// which would abort the plugin. `None` if the library panics.
fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok()?.join().ok()
    })
}

fn variable<'a>(object: &'a Json, name: &str) -> Option<&'a Json> {
    if name == "self" { Some(object) } else { object.get(name) }
}

fn lookup<'a>(object: &'a Json, field: &[&str]) -> Option<&'a Json> {
    let (root, keys) = field.split_first()?;
    keys.iter().try_fold(variable(object, root)?, |value, key| value.get(key))
}

/// Integers become `int`, as in Kubernetes' own CEL. As `uint` they would refuse `replicas - 1`.
fn to_cel(value: &Json) -> Value {
    match value {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map(Value::Int).or(number.as_f64().map(Value::Float)).into()
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Json::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key.clone(), to_cel(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

fn syntax_error(source: &str, errors: &cel::ParseErrors) -> SyntaxError {
    let Some(error) = errors.errors.iter().find(|error| error.pos.0 > 0).or(errors.errors.first())
    else {
        return SyntaxError::at(0, "this is not CEL");
    };
    let [line, column] =
        [error.pos.0, error.pos.1].map(|number| usize::try_from(number - 1).unwrap_or(0));
    let line_start: usize = source.split_inclusive('\n').take(line).map(str::len).sum();
    let offset = source[line_start..]
        .char_indices()
        .nth(column)
        .map_or(source.len(), |(at, _)| line_start + at);
    let message = error.msg.trim_start_matches("Syntax error: ");
    // The list of every token that may come next is longer than it is helpful.
    SyntaxError::at(offset, message.split(" expecting {").next().unwrap_or(message))
}

/// Refuses what parses but could never run, or could run for too long.
fn check(node: &IdedExpr, positions: &SourceInfo, loops: usize) -> Result<(), SyntaxError> {
    let offset = positions.offset_for(node.id).map_or(0, |(start, _)| start as usize);
    match &node.expr {
        Expr::Call(call) if !is_declared(call) => Err(SyntaxError::at(
            offset,
            format!("there is no function {}() that is called this way", call.func_name),
        )),
        Expr::Struct(_) => Err(SyntaxError::at(
            offset,
            "there are no message types; write a map as {'key': value}",
        )),
        Expr::Comprehension(_) if loops == MAX_NESTED_LOOPS => Err(SyntaxError::at(
            offset,
            format!("loops may be nested at most {MAX_NESTED_LOOPS} deep"),
        )),
        Expr::Comprehension(each) => {
            check(&each.iter_range, positions, loops)?;
            check(&each.loop_step, positions, loops + 1)
        }
        _ => children(node).into_iter().try_for_each(|child| check(child, positions, loops)),
    }
}

/// The environment doesn't list its functions, so this makes a call with nulls and looks for "undeclared".
fn is_declared(call: &CallExpr) -> bool {
    if !call.func_name.starts_with(char::is_alphabetic) {
        return true;
    }
    let null = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Null) };
    let context = Context::with_env(Arc::clone(&ENVIRONMENT));
    let resolves = |target: Option<Box<IdedExpr>>| {
        let probe = CallExpr {
            func_name: call.func_name.clone(),
            target,
            args: vec![null.clone(); call.args.len()],
        };
        let result = context.resolve(&IdedExpr { id: 0, expr: Expr::Call(probe) });
        !matches!(result, Err(ExecutionError::UndeclaredReference(_)))
    };
    match &call.target {
        None => resolves(None),
        // A bare name before the dot may be a namespace, as in `base64.decode`.
        Some(target) => {
            resolves(Some(Box::new(null.clone())))
                || (matches!(target.expr, Expr::Ident(_)) && resolves(Some(target.clone())))
        }
    }
}

fn collect_fields<'a>(
    node: &'a IdedExpr,
    other_names: &mut Vec<&'a str>,
    fields: &mut Vec<Vec<&'a str>>,
) {
    if let Some(field) = dotted_path(node) {
        if !other_names.contains(&field[0]) && !fields.contains(&field) {
            fields.push(field);
        }
        return;
    }
    if let Expr::Comprehension(each) = &node.expr {
        other_names.extend([each.iter_var.as_str(), each.accu_var.as_str()]);
        other_names.extend(each.iter_var2.as_deref());
    }
    for child in children(node) {
        collect_fields(child, other_names, fields);
    }
}

fn dotted_path(node: &IdedExpr) -> Option<Vec<&str>> {
    match &node.expr {
        Expr::Ident(name) => Some(vec![name]),
        Expr::Select(select) => {
            let mut path = dotted_path(&select.operand)?;
            path.push(&select.field);
            Some(path)
        }
        _ => None,
    }
}

fn children(node: &IdedExpr) -> Vec<&IdedExpr> {
    match &node.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(each) => vec![&each.iter_range, &each.loop_step],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Map(map) => map
            .entries
            .iter()
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })
            .collect(),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}
