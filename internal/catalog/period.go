package catalog

import "time"

// Period is the span of time that one physical table holds. Periods are
// numbered in UTC: days since 1970, months since year 0, or years.
type Period string

// The sizes of a period.
const (
	// Auto counts in months, and a physical table holds as many as it has room for.
	Auto  Period = "auto"
	Day   Period = "day"
	Month Period = "month"
	Year  Period = "year"
	// None has one period, number 0, which holds all time.
	None Period = "none"
)

func (p Period) monthly() bool { return p == Auto || p == Month }

// Present bounds the true time, on which clocks may disagree. Reads cover every period that
// may have begun, by Latest. Writes, rollover and retention go by Earliest.
type Present struct{ Earliest, Latest time.Time }

// MaxPeriods bounds the periods of one logical table.
const MaxPeriods = 20_000

const secondsPerDay = 24 * 60 * 60

// Of is the number of the period that holds t.
func (p Period) Of(t time.Time) int {
	t = t.UTC()
	switch p {
	case None:
		return 0
	case Day:
		return int(t.Truncate(24*time.Hour).Unix() / secondsPerDay)
	case Year:
		return t.Year()
	}
	return t.Year()*12 + int(t.Month()) - 1
}

// Ahead is the number of the period that comes so many after the one that holds t.
func (p Period) Ahead(t time.Time, periods int) int {
	if p == None {
		return 0
	}
	return p.Of(t) + periods
}

// Start is the first instant of period n.
func (p Period) Start(n int) time.Time {
	switch p {
	case None:
		return time.Time{}
	case Day:
		return time.Unix(int64(n)*secondsPerDay, 0).UTC()
	case Year:
		return time.Date(n, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return time.Date(0, time.Month(n+1), 1, 0, 0, 0, 0, time.UTC)
}

// Suffix ends the name of period n's physical table.
func (p Period) Suffix(n int) string {
	layout := "200601"
	switch p {
	case None:
		return "all"
	case Day:
		layout = "20060102"
	case Year:
		layout = "2006"
	}
	return p.Start(n).Format(layout)
}

// LegacyName is what the table is called once it is adopted.
func (r Rule) LegacyName() string { return r.Stem() + "_legacy" }
