//! Making sense of an error's text: which fault it is, and when a quota resets.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::{Regex, RegexBuilder};

use super::Kind;
use crate::common::config::worker::Fault;
use crate::common::units::Span;

/// The first that matches counts. Wording comes before status codes, which providers reuse.
const SIGNS: &[(Fault, &str)] = &[
    (
        Fault::ContextOverflow,
        "context.?(size|length|window|overflow)|prompt.is.too.long|input token count.*exceeds",
    ),
    (
        Fault::Quota,
        r"quota|usage.?limit|hit your .{0,20}limit|billing|credit balance|insufficient.(balance|credits|funds)|out of credits|\b402\b",
    ),
    (Fault::RateLimit, r"rate.?limit|too many requests|\b429\b"),
    (
        Fault::Login,
        r"unauthori[sz]ed|unauthenticated|authentication|ProviderAuthError|not logged in|invalid_grant|(invalid|incorrect).(x.)?api.?key|api key not valid|token could not be refreshed|\b401\b",
    ),
    (
        Fault::Unreachable,
        r"ECONN|ENOTFOUND|EAI_AGAIN|connection (error|refused|reset|failed|closed)|(cannot|unable to) connect|fetch failed|socket (hang up|connection was closed)|error sending request|loading model|overloaded|\b(50[234]|529)\b",
    ),
];

/// Longer than any provider's window, and so likely a misreading.
const LONGEST_RESET: Duration = Duration::from_secs(32 * 24 * 3600);

fn pattern(source: &str) -> Regex {
    let source = source.replace(r"\b", r"(?-u:\b)");
    RegexBuilder::new(&source).case_insensitive(true).build().expect("the pattern is fixed")
}

pub fn classify(error: &str, quota_pattern: &str) -> Fault {
    static PATTERNS: LazyLock<Vec<(Fault, Regex)>> =
        LazyLock::new(|| SIGNS.iter().map(|(fault, sign)| (*fault, pattern(sign))).collect());
    if error.contains(quota_pattern) {
        return Fault::Quota;
    }
    let found = PATTERNS.iter().find(|(_, sign)| sign.is_match(error));
    found.map_or(Fault::AgentError, |(fault, _)| *fault)
}

/// The contract's kind, and the reason that goes beside it.
pub fn verdict(fault: Fault) -> (Kind, &'static str) {
    match fault {
        Fault::Quota => (Kind::Quota, "quota"),
        Fault::RateLimit => (Kind::Quota, "rate_limit"),
        Fault::Login => (Kind::Error, "login"),
        Fault::Unreachable => (Kind::Empty, "unreachable"),
        Fault::ContextOverflow => (Kind::Empty, "context_overflow"),
        Fault::Denied => (Kind::Denied, "denied"),
        Fault::AgentError => (Kind::Error, "agent_error"),
    }
}

/// How long from `now` until the reset that `error` states.
pub fn stated_reset(error: &str, now: Timestamp) -> Option<Duration> {
    let reset = in_seconds(error).or_else(|| in_words(error)).or_else(|| on_the_clock(error, now));
    reset.filter(|reset| *reset <= LONGEST_RESET)
}

pub fn time_until(unix_seconds: i64, now: Timestamp) -> Option<Duration> {
    let seconds = u64::try_from(unix_seconds.saturating_sub(now.as_second())).ok()?;
    Some(Duration::from_secs(seconds)).filter(|reset| *reset <= LONGEST_RESET)
}

/// A field of an error's body or a header: `"resets_in_seconds": 3600`.
fn in_seconds(error: &str) -> Option<Duration> {
    let field = pattern(r#"(?:resets_in_seconds|retry-after|retryDelay)[\\"':= ]+([0-9]+)"#);
    Some(Duration::from_secs(field.captures(error)?[1].parse().ok()?))
}

/// `Resets in 2h39m52s`, `try again in 20 minutes`.
fn in_words(error: &str) -> Option<Duration> {
    let phrase = pattern(
        r"(?:(?:resets?|retry|retrying|try again) (?:in|after)|server requested) ((?:[0-9]+(?:\.[0-9]+)? ?(?:ms|(?:second|minute|hour|day)s?|[smhd]) ?)+)",
    );
    phrase.captures(error)?[1].trim().parse::<Span>().ok().map(|span| span.0)
}

/// `try again at 6:32 PM` or `at Jan 6th, 2027 9:37 PM`, in UTC.
fn on_the_clock(error: &str, now: Timestamp) -> Option<Duration> {
    let phrase = pattern(
        "try again at (?:(?<day>[a-z]{3} [0-9]+)[a-z]{2}, (?<year>[0-9]{4}) )?(?<time>[0-9]+:[0-9]+ [ap]m)",
    );
    let found = phrase.captures(error)?;
    let now = TimeZone::UTC.to_datetime(now);
    let reset = match found.name("day") {
        Some(day) => {
            let text = format!("{} {} {}", day.as_str(), &found["year"], &found["time"]);
            DateTime::strptime("%b %d %Y %I:%M %p", text).ok()?
        }
        None => now.date().to_datetime(Time::strptime("%I:%M %p", &found["time"]).ok()?),
    };
    // The seconds were dropped from what it states.
    (now.duration_until(reset) + SignedDuration::from_mins(1)).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_is_read_in_each_providers_wording() {
        let now = "2027-01-02T17:32:00Z".parse().unwrap();
        for (error, seconds) in [
            ("RESOURCE_EXHAUSTED: quota reached. Resets in 2h39m52s.", Some(9592)),
            ("Resets in 2h 10m.", Some(7800)),
            ("Please retry in 23.5s.", Some(23)),
            ("Your quota will reset after 1h0m5s", Some(3605)),
            ("Rate limit reached. Please try again in 20 minutes", Some(1200)),
            (r#"{\"resets_in_seconds\":3600}"#, Some(3600)),
            ("Server requested 3600s retry delay (max: 60s)", Some(3600)),
            ("or try again at 6:32 PM.", Some(3660)),
            ("Try again at Jan 6th, 2027 5:32 PM.", Some(4 * 86400 + 60)),
            ("try again at 1:00 AM", None),
            ("Resets in 9999999h", None),
            ("You exceeded your current quota", None),
        ] {
            assert_eq!(stated_reset(error, now).map(|it| it.as_secs()), seconds, "{error}");
        }
    }

    #[test]
    fn wording_outranks_a_status_code() {
        for (error, fault) in [
            ("429: insufficient_quota", Fault::Quota),
            ("429 Too Many Requests", Fault::RateLimit),
            (
                "400: request (401 tokens) exceeds the available context size",
                Fault::ContextOverflow,
            ),
            ("400 API key not valid. Please pass a valid API key.", Fault::Login),
            ("503: Loading model", Fault::Unreachable),
            ("400: no model `m` at http://127.0.0.1:14012", Fault::AgentError),
        ] {
            assert_eq!(classify(error, "RESOURCE_EXHAUSTED"), fault, "{error}");
        }
    }
}
