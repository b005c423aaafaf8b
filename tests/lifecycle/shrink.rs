//! Looks for a shorter history, and a smaller program, that break the same rule.

use crate::history::{Flags, History, Step};
use crate::program::{Home, Item, NamespaceSource, Presence, Program};
use crate::trial::Trial;

struct Shrinker {
    smallest: Trial,
    /// How many more engine operations may be spent.
    budget: usize,
}

/// The smallest failing trial that was found within about that many engine operations.
pub fn shrink(failed: Trial, operations: usize) -> Trial {
    let mut shrinker = Shrinker { smallest: failed, budget: operations };
    let shortcut = shrinker.smallest.since_last_settled.clone();
    if shortcut.steps.len() < shrinker.smallest.history.steps.len() {
        shrinker.try_history(shortcut);
    }
    shrinker.drop_steps();
    shrinker.simplify_steps();
    shrinker.simplify_program();
    shrinker.smallest
}

impl Shrinker {
    fn drop_steps(&mut self) {
        let last = self.smallest.history.steps.len() - 1;
        for index in (0..last).rev() {
            self.try_edit(|history| {
                if index + 1 < history.steps.len() {
                    history.steps.remove(index);
                }
            });
        }
    }

    fn simplify_steps(&mut self) {
        for index in (0..self.smallest.history.steps.len()).rev() {
            let simplifications: [fn(&mut Step); 4] = [
                |step| step.trouble = None,
                |step| step.edits.clear(),
                |step| {
                    step.flags = Flags { skip_preview: step.flags.skip_preview, ..Flags::default() }
                },
                |step| step.add_data.clear(),
            ];
            for simplify in simplifications {
                self.try_edit(|history| history.steps.get_mut(index).map_or((), simplify));
            }
        }
    }

    fn simplify_program(&mut self) {
        self.try_edit(|history| history.program.namespace = NamespaceSource::Outside);
        self.try_edit(|history| history.program.migration = None);
        self.try_edit(|history| history.program.patches.are_declared = false);
        for item in Item::ALL.into_iter().rev() {
            self.try_edit(|history| take_out(&mut history.program, item));
        }
    }

    fn try_edit(&mut self, edit: impl FnOnce(&mut History)) {
        let mut history = self.smallest.history.clone();
        edit(&mut history);
        if history != self.smallest.history && history.program.is_valid() {
            self.try_history(history);
        }
    }

    fn try_history(&mut self, history: History) {
        if self.budget == 0 {
            return;
        }
        let trial = Trial::replay(&history);
        self.budget = self.budget.saturating_sub(trial.operations());
        let rule_of = |trial: &Trial| trial.violation().map(|violation| violation.rule);
        if rule_of(&trial) == rule_of(&self.smallest) {
            self.smallest = trial;
        }
    }
}

/// A program always has its config, so that only becomes a resource of its own.
fn take_out(program: &mut Program, item: Item) {
    let declaration = program.item_mut(item);
    declaration.home = Home::Object;
    if !item.is_config() {
        declaration.presence = Presence::Absent;
    }
}
