//! How long a server asks its client to wait.

use super::http::{get_header, parse_number_header};
use std::time::{Duration, UNIX_EPOCH};
use ureq::http::HeaderMap;

const MONTH_NAMES: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// Returns `None` unless the headers name a positive duration or a future date.
pub fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = if let Some(milliseconds) = parse_number_header(headers, "retry-after-ms") {
        milliseconds / 1e3
    } else if let Some(seconds) = parse_number_header(headers, "retry-after") {
        seconds
    } else {
        let unix_time = parse_http_date(get_header(headers, "retry-after")?)?;
        unix_time as f64 - UNIX_EPOCH.elapsed().ok()?.as_secs_f64()
    };
    Duration::try_from_secs_f64(seconds).ok().filter(|duration| !duration.is_zero())
}

/// Converts a date such as `Wed, 21 Oct 2015 07:28:00 GMT` to Unix time.
fn parse_http_date(date: &str) -> Option<i64> {
    let parts: Vec<&str> = date.split([' ', ':']).collect();
    let [_weekday, day, month, year, hour, minute, second, "GMT"] = parts[..] else { return None };
    let parse_number = |text: &str| text.parse::<u16>().ok().map(i64::from);
    let month_index = MONTH_NAMES.iter().position(|&name| name == month)? as i64;
    let day_count = count_days_since_epoch(parse_number(year)?, month_index, parse_number(day)?);
    let minute_count = (day_count * 24 + parse_number(hour)?) * 60 + parse_number(minute)?;
    Some(minute_count * 60 + parse_number(second)?)
}

/// It counts in years that start on 1 March, so that the leap day is the last of its year.
fn count_days_since_epoch(year: i64, month_index: i64, day: i64) -> i64 {
    const DAYS_BEFORE_EPOCH: i64 = 719_468;
    let year = if month_index < 2 { year - 1 } else { year };
    let months_since_march = (month_index + 10) % 12;
    let day_of_year = (153 * months_since_march + 2) / 5 + day - 1;
    year * 365 + year / 4 - year / 100 + year / 400 + day_of_year - DAYS_BEFORE_EPOCH
}
