//! The author's names for values, which only a graph that is to be written out keeps.

use std::rc::Rc;

use super::{Builder, Value};

impl Builder {
    pub fn keep_labels(&mut self) {
        self.labels = Some(Default::default());
    }

    pub fn keeps_labels(&self) -> bool {
        self.labels.is_some()
    }

    pub fn label(&self, value: Value) -> Option<&str> {
        self.labels.as_ref()?.get(&value).map(|label| &**label)
    }

    /// A value keeps the first label that it is given.
    pub fn set_label(&mut self, value: Value, label: Rc<str>) {
        if let Some(labels) = &mut self.labels {
            labels.entry(value).or_insert(label);
        }
    }

    /// Gives each of `new` the label of its counterpart in `old`, after `prefix`.
    pub fn pass_labels(&mut self, old: &[Value], new: &[Value], prefix: &str) {
        for (&old, &new) in old.iter().zip(new) {
            if let Some(label) = self.label(old) {
                self.set_label(new, format!("{prefix}{label}").into());
            }
        }
    }
}
