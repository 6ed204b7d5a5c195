package deadlock

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// In these tests a thread is one character. A global is its threads, and a wait is a waiter followed by its suspects.
func threadsOf(text string) (threads []threadID) {
	for _, id := range text {
		threads = append(threads, threadID{id: int64(id), server: "run"})
	}
	return threads
}

func TestVictims(t *testing.T) {
	for _, c := range []struct{ name, globals, waits, want string }{
		{"a chain has none", "aA bB", "Ab Bx", ""},
		{"the younger of two", "aA bB", "Ab Ba", "bB"},
		{"through outside connections", "aA bB", "Ax xy yb Ba", "bB"},
		{"not one that waits for the cycle", "aA bB cC", "Ab Ba Ca", "bB"},
		{"not one that queues within it", "aA bB cC", "Ab Ba Ca BC", "bB"},
		{"one for two cycles that share it", "aA bB cC", "Ab Ba Bc Ca", "bB"},
		{"one for each separate cycle", "aA bB cC dD", "Ab Ba Cd Dc", "bB dD"},
		{"one holder that runs does not free it", "aA bB", "Ab Ax Ba", "bB"},
		{"one suspect that runs may", "aA bB", "Abx Ba", ""},
		{"all suspects wait", "aA bB", "Aab Bab", "bB"},
		{"among suspects, one victim at a time", "aA bB cC", "Aabc Babc Cabc", "bB"},
	} {
		var globals []global
		for name := range strings.FieldsSeq(c.globals) {
			globals = append(globals, global{name: name, threads: threadsOf(name)})
		}
		var waits []wait
		for text := range strings.FieldsSeq(c.waits) {
			w := wait{waiter: threadsOf(text)[0]}
			for _, id := range text[1:] {
				w.holders = append(w.holders, int64(id))
			}
			waits = append(waits, w)
		}
		if got := victims(globals, waits); !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAnnouncementKeepsItsForm(t *testing.T) {
	here := global{began: 36, name: "P1", threads: threadsOf("ab")}
	whole := global{here.began, here.name, append(threadsOf("ab"), threadID{id: 5, server: "other"})}
	const want = "DO SLEEP(0.02), 'snowshard waiters: 10,P1,2p,2q'"
	if got := announcement([]waiter{{global: whole}}, "run"); got != want {
		t.Errorf("got %s", got)
	}
	other := parseAnnouncement(announcement([]waiter{{global: whole}}, "other"), "other")
	if got := merge(append(parseAnnouncement(want, "run"), other...)); !reflect.DeepEqual(got, []global{whole}) {
		t.Errorf("read back %v", got)
	}
	for length := range want {
		if got := parseAnnouncement(want[:length], "run"); got != nil {
			t.Errorf("read %v from %q", got, want[:length])
		}
	}
}

func TestOnlyAWaitSeenTwiceIsConfirmed(t *testing.T) {
	m := &monitor{reader: &waitReader{blockers: mariaDBBlockers}}
	lasting, first, second := wait{id: waitID{1, "a", 2}}, wait{id: waitID{3, "b", 4}}, wait{id: waitID{3, "c", 4}}
	if r := m.conclude(t.Context(), reading{waits: []wait{lasting, first}}, nil); len(r.confirmed) > 0 {
		t.Errorf("one reading confirmed %v", r.confirmed)
	}
	if r := m.conclude(t.Context(), reading{waits: []wait{lasting, second}}, nil); !reflect.DeepEqual(r.confirmed, []wait{lasting}) {
		t.Errorf("two readings confirmed %v", r.confirmed)
	}
}
