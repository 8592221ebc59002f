//! The Gregorian calendar over Unix time.

use std::iter::successors;

const SECONDS_PER_DAY: u64 = 86_400;
const DAYS_PER_400_YEARS: u64 = 146_097;

/// A moment in UTC. Months and days count from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Date {
    pub year: u64,
    pub month: u64,
    pub day: u64,
    pub hour: u64,
    pub minute: u64,
    pub second: u64,
}

fn month_lengths(year: u64) -> [u64; 12] {
    let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    [31, 28 + u64::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
}

fn year_length(year: u64) -> u64 {
    month_lengths(year).iter().sum()
}

/// How many whole `lengths` fit in `days`, and the days left over.
fn count_off(days: u64, mut lengths: impl Iterator<Item = u64>) -> (u64, u64) {
    let steps = successors(Some((0, days)), |&(count, left)| Some((count + 1, left.checked_sub(lengths.next()?)?)));
    steps.last().unwrap_or((0, days))
}

impl Date {
    pub fn from_unix(seconds: u64) -> Self {
        let days = seconds / SECONDS_PER_DAY;
        let (years, day_of_year) = count_off(days % DAYS_PER_400_YEARS, (1970..).map(year_length));
        let year = 1970 + days / DAYS_PER_400_YEARS * 400 + years;
        let (months, day) = count_off(day_of_year, month_lengths(year).into_iter());
        let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
        Date { year, month: months + 1, day: day + 1, hour, minute, second }
    }

    /// Fields past their range carry over, and years before 1970 count as 1970.
    pub fn to_unix(self) -> u64 {
        let months = month_lengths(self.year).into_iter().take(self.month.saturating_sub(1) as usize);
        let days = (1970..self.year).map(year_length).chain(months).sum::<u64>() + self.day.saturating_sub(1);
        days * SECONDS_PER_DAY + self.hour * 3600 + self.minute * 60 + self.second
    }
}

/// Sunday is 1.
pub(super) fn day_of_week(unix_seconds: u64) -> u64 {
    (unix_seconds / SECONDS_PER_DAY + 4) % 7 + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_gnu_date() {
        for (unix, [year, month, day, hour, minute, second], weekday) in [
            (0, [1970, 1, 1, 0, 0, 0], 5),
            (951_868_799, [2000, 2, 29, 23, 59, 59], 3),
            (4_107_542_400, [2100, 3, 1, 0, 0, 0], 2),
        ] {
            let date = Date { year, month, day, hour, minute, second };
            assert_eq!((Date::from_unix(unix), date.to_unix(), day_of_week(unix)), (date, unix, weekday));
        }
    }
}
