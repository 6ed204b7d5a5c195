package resolve

import (
	"fmt"
	"strings"
	"testing"
)

const testFleet = "ABCDEFGH23456777"

func TestAnXIDIsReadBackFromXARecover(t *testing.T) {
	want := XID{Global: NewGlobal(testFleet, 1023), Decider: 1023, Database: 31}
	if got, ours := parseXID(testFleet, formatID, len(want.Global), want.Global+"31"); !ours || got != want {
		t.Errorf("read %+v, %v", got, ours)
	}
	if len(want.Global) > 64 {
		t.Errorf("%s is longer than XA allows", want.Global)
	}
}

func TestForeignXIDsAreLeftAlone(t *testing.T) {
	for _, c := range []struct {
		format         int64
		global, branch string
	}{
		{1, testFleet + "-0-A", "1"},
		{formatID, "ANOTHERFLEET2345-0-A", "1"},
		{formatID, testFleet + "-0-A-B", "1"},
		{formatID, testFleet + "-0-A'", "1"},
		{formatID, testFleet + "-x-A", "1"},
		{formatID, testFleet + "-99999999999-A", "1"},
		{formatID, testFleet + "-0-A", ""},
		{formatID, testFleet + "-0-A", "-1"},
	} {
		if x, ours := parseXID(testFleet, c.format, len(c.global), c.global+c.branch); ours {
			t.Errorf("%+v was read as %+v", c, x)
		}
	}
}

// An XID goes into SQL unquoted, so whatever is accepted must be plain.
func FuzzParseXID(f *testing.F) {
	f.Add(testFleet+"-0-A1", 20)
	f.Add(testFleet+"-0-A1", 99)
	f.Add(testFleet+"-0-A1", -1)
	f.Fuzz(func(t *testing.T, data string, globalLength int) {
		x, ours := parseXID(testFleet, formatID, globalLength, data)
		if ours && (x.Decider < 0 || x.Database < 0 || strings.ContainsAny(x.Global, "'\\\x00") || !strings.HasPrefix(data, x.Global)) {
			t.Errorf("accepted %q as %+v", data, x)
		}
	})
}

func ExampleFinish() {
	fmt.Println(Finish(XID{Global: "ABCDEFGH23456777-0-K3", Database: 2}, true))
	// Output: XA COMMIT 'ABCDEFGH23456777-0-K3','2',1936617335
}
