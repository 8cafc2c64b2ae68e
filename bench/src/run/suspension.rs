//! Measures how long this process has been suspended, as by Ctrl-Z, which no task is charged for.

use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

const TICK_INTERVAL: Duration = Duration::from_millis(100);
/// A longer gap between two ticks is a suspension.
const MAX_TICK_GAP: Duration = Duration::from_secs(1);

struct SuspensionClock {
    last_tick: Instant,
    total: Duration,
}

static CLOCK: LazyLock<Mutex<SuspensionClock>> = LazyLock::new(|| {
    let ticker = thread::Builder::new().spawn(|| {
        loop {
            thread::sleep(TICK_INTERVAL);
            measure_total_suspension();
        }
    });
    // Without the ticker, any long wait would look like a suspension.
    let last_tick = Instant::now()
        + if ticker.is_ok() { Duration::ZERO } else { Duration::from_hours(24 * 365) };
    Mutex::new(SuspensionClock { last_tick, total: Duration::ZERO })
});

/// Returns the total since the first call.
pub fn measure_total_suspension() -> Duration {
    let Ok(mut clock) = CLOCK.lock() else { return Duration::ZERO };
    let gap = clock.last_tick.elapsed();
    if gap > MAX_TICK_GAP {
        clock.total += gap;
    }
    clock.last_tick += gap;
    clock.total
}
