//! Keeping a helper off its caller's core.
//!
//! Linux often wakes a thread on the core of the thread that woke it, above all in a virtual machine, and takes tens of
//! milliseconds to part them. Until then the two only take turns.

/// The core that this thread is on, if the system tells.
pub(super) fn current() -> Option<usize> {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no arguments.
    return usize::try_from(unsafe { libc::sched_getcpu() }).ok();
    #[cfg(not(target_os = "linux"))]
    None
}

/// Moves this thread from `core` to any other that it may use. It stays free to use them all.
pub(super) fn leave(core: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: a set is plain bits, of the size that is given, and has one for the core.
    unsafe {
        let (size, mut allowed) = (size_of::<libc::cpu_set_t>(), std::mem::zeroed());
        if core < libc::CPU_SETSIZE as usize && libc::sched_getaffinity(0, size, &mut allowed) == 0 {
            let mut others = allowed;
            libc::CPU_CLR(core, &mut others);
            // This fails if there is no other.
            if libc::sched_setaffinity(0, size, &others) == 0 {
                libc::sched_setaffinity(0, size, &allowed);
            }
        }
    }
    let _ = core;
}
