//! The threads that share a kernel's work.

/// One session's threads.
pub(crate) struct Workers {
    count: usize,
}

impl Workers {
    /// Up to `count` threads, the caller's among them. None starts until a kernel needs it.
    pub fn new(count: usize) -> Self {
        Self { count: count.max(1) }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Calls `task(0)` to `task(tasks - 1)`, each once, and returns when all have ended.
    pub fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..tasks).for_each(task);
    }

    /// Tells idle threads to sleep, because a run has ended.
    pub fn rest(&self) {}
}
