//! Any net as a `.def` program that computes the same values.
//!
//! The operators are read into [`code`], one statement each. Passes that know nothing of types
//! then nest temporaries, merge copies and restore Python's control flow.

mod closures;
mod coalesce;
mod code;
mod entry;
mod flow;
mod live;
mod names;
mod nest;
mod operators;
mod read;
mod tidy;
mod write;

use crate::net::Net;
use crate::syntax::tree::{Block, Tree};
use code::{Function, Variables};
pub(crate) use operators::symbol;

/// Each round can expose work for the next, but little is left after these.
const ROUNDS: usize = 3;

/// The top level of a program, to which nets are added as functions.
#[derive(Default)]
pub(crate) struct Listing {
    tree: Tree,
    items: Block,
    /// The names that the items define.
    defined: Vec<String>,
}

/// The program of one net, whose last function is the net itself.
pub(crate) fn to_source(net: &Net) -> String {
    let mut listing = Listing::default();
    listing.add(net);
    listing.text()
}

impl Listing {
    /// Adds `net` as a function, after the functions that it needs.
    pub fn add(&mut self, net: &Net) {
        let (mut variables, mut functions) = entry::read(net);
        for function in &mut functions {
            simplify(function, &mut variables);
        }
        self.items.extend(write::write(&mut self.tree, &functions, &variables, &mut self.defined));
    }

    pub fn text(&self) -> String {
        crate::syntax::print(&self.tree, &self.items)
    }
}

fn simplify(function: &mut Function, variables: &mut Variables) {
    for _ in 0..ROUNDS {
        flow::remove_dead_copies(function);
        nest::nest(function, variables);
        tidy::tidy(function, variables);
        coalesce::coalesce(function, variables);
    }
    flow::remove_dead_copies(function);
    nest::nest(function, variables);
    tidy::finish(function, variables);
    flow::declare_unassigned(function, variables);
}
