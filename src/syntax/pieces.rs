//! Parsing a long Caffe2 script a few functions at a time, on two threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;

use super::tree::{Block, Tree};
use super::{Dialect, MAX_SOURCE_BYTES, Source, parse_source};
use crate::diagnostic::FileId;

/// The tree of a piece of this size stays in the cache until it has been used.
const PIECE_BYTES: usize = 8 << 10;
/// A shorter script is not worth a thread.
const FEWEST_PIECES: usize = 8;

/// Gives `take` the top level of each piece in order, for as long as it returns true.
///
/// Returns whether it took them all. It does not if the script is short or has anything to report,
/// and [`parse`](super::parse) is then the way to go.
pub(crate) fn parse_in_pieces(
    file: FileId,
    text: &str,
    mut take: impl FnMut(&Tree, &Block) -> bool,
) -> bool {
    let pieces = if text.len() <= MAX_SOURCE_BYTES { cut(text) } else { Vec::new() };
    if pieces.len() < FEWEST_PIECES {
        return false;
    }
    let claimed = AtomicUsize::new(0);
    let parse_next = || {
        let number = claimed.fetch_add(1, Relaxed);
        let Range { start, end } = *pieces.get(number)?;
        let (mut tree, mut reports) = (Tree::default(), Vec::new());
        let source =
            Source { file, text: &text[..end], start: start as u32, dialect: Dialect::C2s };
        let items = parse_source(&mut tree, source, &mut reports);
        // Code before the first function might be indented, which would be an error further on.
        let is_sound = reports.is_empty() && (number > 0 || items.is_empty());
        Some((number, is_sound.then_some((tree, items))))
    };
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(FEWEST_PIECES);
        // Without the helper, this thread does it all.
        _ = thread::Builder::new().spawn_scoped(scope, move || {
            std::iter::from_fn(parse_next).try_for_each(|piece| sender.send(piece).map_err(drop))
        });
        let mut parsed: Vec<_> = pieces.iter().map(|_| None).collect();
        (0..pieces.len()).all(|number| {
            while parsed[number].is_none() {
                let next =
                    receiver.try_recv().ok().or_else(parse_next).or_else(|| receiver.recv().ok());
                let Some((number, piece)) = next else { return false };
                parsed[number] = Some(piece);
            }
            parsed[number].take().flatten().is_some_and(|(tree, items)| take(&tree, &items))
        })
    })
}

/// What comes before the first function, and then pieces that each start with one.
fn cut(text: &str) -> Vec<Range<usize>> {
    let function_from = |from: usize| {
        let lines = text.as_bytes().get(from..)?.windows(5).enumerate();
        let mut starts = lines.filter(|(_, bytes)| bytes == b"\ndef ").map(|(at, _)| from + at + 1);
        starts.find(|&start| !text[..start].trim_end().ends_with('\\'))
    };
    let first = if text.starts_with("def ") { Some(0) } else { function_from(0) };
    let starts = std::iter::successors(first, |start| function_from(start + PIECE_BYTES));
    let bounds: Vec<_> = [0].into_iter().chain(starts).chain([text.len()]).collect();
    bounds.windows(2).map(|pair| pair[0]..pair[1]).collect()
}
