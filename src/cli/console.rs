//! Standard output and standard error: results, reports, prints, and the spinner between them.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use clap::ColorChoice;

use super::arguments::MessageFormat;
use crate::diagnostic::{Error, Report, Severity};

/// Work that ends sooner shows no spinner.
const PATIENCE: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

#[derive(Clone)]
pub(super) struct Console {
    format: MessageFormat,
    color: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// What the spinner says; `None` hides it.
    activity: Option<&'static str>,
    spinner_is_shown: bool,
    /// A print has left a line unfinished, which the spinner must not overwrite.
    is_mid_line: bool,
    has_failed: bool,
}

impl Console {
    pub fn new(format: MessageFormat, color: ColorChoice) -> Self {
        let is_terminal = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let color = match color {
            ColorChoice::Auto => {
                is_terminal && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())
            }
            choice => choice == ColorChoice::Always,
        };
        let console = Self { format, color, state: Arc::default() };
        if is_terminal && format == MessageFormat::Human {
            let spinner = console.clone();
            // Without a thread there is only no spinner.
            _ = std::thread::Builder::new().spawn(move || spinner.spin());
        }
        console
    }

    /// Names the work that starts now, in case it takes long.
    pub fn working(&self, activity: &'static str) {
        self.state().activity = Some(activity);
    }

    /// Writes a result. A reader that has gone is no error.
    pub fn output(&self, text: impl Display) -> Result<(), Error> {
        let mut state = self.state();
        state.hide_spinner();
        state.activity = None;
        let mut out = io::BufWriter::new(io::stdout().lock());
        match write!(out, "{text}").and_then(|()| out.flush()) {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::message(format!("cannot write to standard output: {cause}")))
            }
            _ => Ok(()),
        }
    }

    /// Writes what a program prints, and tells whether anybody still reads it.
    pub fn print(&self, text: &str) -> bool {
        let mut state = self.state();
        state.hide_spinner();
        state.is_mid_line = text.chars().last().map_or(state.is_mid_line, |last| last != '\n');
        !io::stderr()
            .write_all(text.as_bytes())
            .is_err_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
    }

    /// Shows errors and warnings. After an error the command fails.
    pub fn report(&self, reports: &[Report]) {
        for report in reports {
            self.state().has_failed |= report.severity() == Severity::Error;
            let start = if self.state().is_mid_line { "\n" } else { "" };
            self.print(&match self.format {
                MessageFormat::Human => format!("{start}{}\n\n", report.render(self.color)),
                MessageFormat::Json => format!("{start}{}\n", report.to_json()),
            });
        }
    }

    /// Gives the exit status.
    pub fn finish(&self) -> u8 {
        let mut state = self.state();
        state.hide_spinner();
        state.activity = None;
        state.has_failed.into()
    }

    /// For a process that is about to be ended. Never waits for a write, which may be stuck.
    pub fn abandon(&self) {
        if let Ok(mut state) = self.state.try_lock() {
            state.hide_spinner();
            state.activity = None;
        }
    }

    fn spin(&self) {
        let start = Instant::now();
        std::thread::sleep(PATIENCE);
        for frame in ['|', '/', '-', '\\'].into_iter().cycle() {
            let mut state = self.state();
            if let Some(activity) = state.activity.filter(|_| !state.is_mid_line) {
                let line =
                    format!("{CLEAR_LINE}{frame} {activity} ({} s)", start.elapsed().as_secs());
                state.spinner_is_shown = io::stderr().write_all(line.as_bytes()).is_ok();
            }
            drop(state);
            std::thread::sleep(FRAME);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn hide_spinner(&mut self) {
        if std::mem::take(&mut self.spinner_is_shown) {
            _ = io::stderr().write_all(CLEAR_LINE.as_bytes());
        }
    }
}
