package gormplugin_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
)

type Note struct {
	ID     idgen.ID `snowflake:"pk"`
	UserID int64    `snowflake:"key"`
	Text   string   `gorm:"size:40;check:text <> 'bad'"`
	Rank   int      `gorm:"default:(3+4)"`
}

func notes(n int) []Note {
	all := make([]Note, n)
	for i := range all {
		all[i] = Note{UserID: int64(i + 1), Text: fmt.Sprint("note ", i)}
	}
	return all
}

func TestEveryWayToCreateGivesTheStructItsRowsID(t *testing.T) {
	eachWith := func(create func(*gorm.DB, *Note) error) func(*gorm.DB, []Note) error {
		return func(db *gorm.DB, all []Note) (err error) {
			for i := range all {
				err = errors.Join(err, create(db, &all[i]))
			}
			return err
		}
	}
	asMap := func(n Note) map[string]any { return map[string]any{"UserID": n.UserID, "text": n.Text} }
	ways := map[string]func(*gorm.DB, []Note) error{
		"struct":        eachWith(func(db *gorm.DB, n *Note) error { return db.Create(n).Error }),
		"Save":          eachWith(func(db *gorm.DB, n *Note) error { return db.Save(n).Error }),
		"generic":       eachWith(func(db *gorm.DB, n *Note) error { return gorm.G[Note](db).Create(db.Statement.Context, n) }),
		"FirstOrCreate": eachWith(func(db *gorm.DB, n *Note) error { return db.FirstOrCreate(n, *n).Error }),
		"slice":         func(db *gorm.DB, all []Note) error { return db.Create(all).Error },
		"Save slice":    func(db *gorm.DB, all []Note) error { return db.Save(&all).Error },
		"batches":       func(db *gorm.DB, all []Note) error { return db.CreateInBatches(&all, 4).Error },
		"array":         func(db *gorm.DB, all []Note) error { return db.Create((*[10]Note)(all)).Error },
		"Select":        func(db *gorm.DB, all []Note) error { return db.Select("UserID", "Text").Create(&all).Error },
		"Omit":          func(db *gorm.DB, all []Note) error { return db.Omit("Rank").Create(&all).Error },
		"SkipHooks": func(db *gorm.DB, all []Note) error {
			return db.Session(&gorm.Session{SkipHooks: true}).Create(&all).Error
		},
		"PrepareStmt": func(db *gorm.DB, all []Note) error {
			return db.Session(&gorm.Session{PrepareStmt: true}).Create(&all).Error
		},
		"no transaction": func(db *gorm.DB, all []Note) error {
			return db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(&all).Error
		},
		"DoNothing": func(db *gorm.DB, all []Note) error {
			return db.Clauses(clause.OnConflict{DoNothing: true}).Create(&all).Error
		},
		"UpdateAll": func(db *gorm.DB, all []Note) error {
			return db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&all).Error
		},
		"Returning": func(db *gorm.DB, all []Note) error { return db.Clauses(clause.Returning{}).Create(&all).Error },
		"generic batches": func(db *gorm.DB, all []Note) error {
			return gorm.G[Note](db).CreateInBatches(db.Statement.Context, &all, 3)
		},
		"pointers": func(db *gorm.DB, all []Note) error {
			var pointers []*Note
			for i := range all {
				pointers = append(pointers, &all[i])
			}
			return db.Create(pointers).Error
		},
		"map": eachWith(func(db *gorm.DB, n *Note) error {
			entries := asMap(*n)
			err := db.Model(&Note{}).Create(entries).Error
			return errors.Join(err, n.ID.Scan(entries["id"]))
		}),
		"maps": func(db *gorm.DB, all []Note) error {
			var entries []map[string]any
			for _, n := range all {
				entries = append(entries, asMap(n))
			}
			err := db.Model(&Note{}).Create(&entries).Error
			for i := range all {
				err = errors.Join(err, all[i].ID.Scan(entries[i]["id"]))
			}
			return err
		},
	}
	eachSite(t, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Note{}))
		for name, create := range ways {
			t.Run(name, func(t *testing.T) {
				all := notes(10)
				for i := range all {
					all[i].Text += name
				}
				check(t, create(s.DB, all))
				for i, n := range all {
					s.wantStored(t, "notes", n.ID, "text", fmt.Sprint("note ", i, name))
				}
			})
		}
		if got, want := s.count(t, &Note{}), int64(10*len(ways)); got != want {
			t.Errorf("%d rows, want %d", got, want)
		}
	})
}

type (
	serial  int64
	Stamped struct {
		ID int64 `snowflake:"pk"`
	}
	Unsigned struct {
		ID   uint64 `snowflake:"pk"`
		Text string
	}
	Named struct {
		ID   serial `snowflake:"pk"`
		Text string
	}
	Pointer struct {
		ID   *idgen.ID `snowflake:"pk"`
		Text string
	}
	Embedder struct {
		Stamped
		Text string
	}
	PointerEmbedder struct {
		*Stamped
		Text string
	}
	Shadower struct {
		gorm.Model
		ID   idgen.ID `snowflake:"pk"`
		Text string
	}
	Invoice struct {
		No int64 `snowflake:"pk" gorm:"primaryKey;column:order_no"`
		ID string
	}
)

func TestAnyWideIntegerHoldsAnID(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		a, b, c := Unsigned{Text: "a"}, Named{Text: "b"}, Pointer{Text: "c"}
		d, e, f, g := Embedder{Text: "d"}, PointerEmbedder{Text: "e"}, Shadower{Text: "f"}, Invoice{ID: "g"}
		for _, row := range []any{&a, &b, &c, &d, &e, &f, &g} {
			check(t, s.AutoMigrate(row))
			check(t, s.Create(row).Error)
		}
		s.wantStored(t, "unsigneds", idgen.ID(a.ID), "text", "a")
		s.wantStored(t, "nameds", idgen.ID(b.ID), "text", "b")
		s.wantStored(t, "pointers", *c.ID, "text", "c")
		s.wantStored(t, "embedders", idgen.ID(d.ID), "text", "d")
		s.wantStored(t, "pointer_embedders", idgen.ID(e.ID), "text", "e")
		s.wantStored(t, "shadowers", f.ID, "text", "f")
		if got := s.stored(t, "invoices", "order_no", idgen.ID(g.No), "id"); got != "g" {
			t.Errorf("the invoice's text id is %q", got)
		}
		var found Invoice
		check(t, s.Where("id = ?", "g").First(&found).Error)
		if found != g {
			t.Errorf("found %v, want %v", found, g)
		}
	})
}

func TestPresetIDsStayOnTheirStructs(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Note{}))
		all := notes(6)
		check(t, s.Session(&gorm.Session{DryRun: true}).Create(&all[2]).Error)
		preset := all[2].ID
		check(t, s.Create(&all).Error)
		if preset == 0 || all[2].ID != preset {
			t.Fatalf("the preset ID %d became %d", preset, all[2].ID)
		}
		check(t, s.Delete(&all[0]).Error)
		for _, n := range all[1:] {
			s.wantStored(t, "notes", n.ID, "text", n.Text)
		}
		if n := s.count(t, &Note{}); n != 5 {
			t.Errorf("%d rows are left, want 5", n)
		}
	})
}

func TestAFailedCreateCanBeTriedAgainWithOtherKeys(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Note{}))
		all := notes(12)
		all[7].Text = "bad"
		if s.Create(&all).Error == nil {
			t.Fatal("the CHECK let the row in")
		}
		if i := slices.IndexFunc(all, func(n Note) bool { return n.ID != 0 }); i >= 0 {
			t.Fatalf("row %d has an ID but no row", i)
		}
		for i := range all {
			all[i].UserID, all[i].Text = all[i].UserID+100, "good"
		}
		check(t, s.Create(&all).Error)
		for _, n := range all {
			s.wantStored(t, "notes", n.ID, "user_id", n.UserID)
		}
	})
}

func TestBadArgumentsAreExplained(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Note{}))
		wantError(t, s.Omit("ID").Create(&Note{}).Error, "Note.ID", "Omit")
		wantError(t, s.Omit("id").Create(&Note{}).Error, "Note.ID", "Omit")
		wantError(t, s.Create(Note{}).Error, "Note.ID", "pointer")
		wantError(t, s.Create([]*Note{{}, nil}).Error, "row 1")
		wantError(t, s.Model(&Note{}).Create(&Named{}).Error, "row 0")
		wantError(t, s.Model(&Note{}).Create([]map[string]any{nil}).Error, "row 0")
		if err := s.Create([]Note{}).Error; !errors.Is(err, gorm.ErrEmptySlice) {
			t.Errorf("an empty slice gave %v", err)
		}
		if n := s.count(t, &Note{}); n != 0 {
			t.Errorf("%d rows were written", n)
		}
	})
}

type Ticket struct {
	ID     idgen.ID `snowflake:"pk"`
	UserID int64    `snowflake:"key"`
	Code   string
	hook   func(*Ticket)
}

func (t *Ticket) BeforeCreate(*gorm.DB) error {
	t.hook(t)
	return nil
}

func TestHooksSeeTheIDAndMaySetTheKey(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		check(t, s.AutoMigrate(&Ticket{}))
		for user := range int64(12) {
			coded := Ticket{UserID: user, hook: func(t *Ticket) { t.Code = "T-" + t.ID.String() }}
			keyed := Ticket{hook: func(t *Ticket) { t.UserID = user }}
			check(t, s.Create([]*Ticket{&coded, &keyed}).Error)
			s.wantStored(t, "tickets", coded.ID, "code", "T-"+coded.ID.String())
			s.wantStored(t, "tickets", keyed.ID, "user_id", user)
			if shardOf(coded.ID) != shardOf(keyed.ID) {
				t.Errorf("user %d has rows in shards %d and %d", user, shardOf(coded.ID), shardOf(keyed.ID))
			}

			both := Ticket{hook: func(t *Ticket) { t.UserID, t.Code = user, "T-"+t.ID.String() }}
			if err := s.Create(&both).Error; err != nil {
				wantRefusal(t, err, "Ticket.Code")
			} else {
				s.wantStored(t, "tickets", both.ID, "code", "T-"+both.ID.String())
			}
		}
	})
}

type (
	Author struct {
		ID   uint
		Name string
	}
	Post struct {
		ID       idgen.ID `snowflake:"pk" gorm:"primaryKey"`
		AuthorID uint     `snowflake:"key"`
		Author   *Author
		Cover    *Cover
		Comments []Comment
		Labels   []Label `gorm:"many2many:post_labels"`
		Likes    []Like  `gorm:"polymorphic:Subject"`
	}
	Cover struct {
		ID     idgen.ID `snowflake:"pk"`
		PostID idgen.ID `snowflake:"parent"`
	}
	Comment struct {
		ID     idgen.ID  `snowflake:"pk"`
		PostID *idgen.ID `snowflake:"parent"`
		Post   *Post
	}
	Label struct {
		ID   idgen.ID `snowflake:"pk,unsharded" gorm:"primaryKey"`
		Name string   `gorm:"size:20;uniqueIndex"`
	}
	Like struct {
		ID          idgen.ID `snowflake:"pk"`
		SubjectID   idgen.ID `snowflake:"parent"`
		SubjectType string
	}
)

func migrateBlog(t *testing.T, s site) {
	t.Helper()
	check(t, s.AutoMigrate(&Author{}, &Post{}, &Cover{}, &Comment{}, &Label{}, &Like{}))
}

func TestAssociationsCarryTheIDs(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		migrateBlog(t, s)
		saved := Label{Name: "saved"}
		check(t, s.Create(&saved).Error)
		posts := make([]Post, 9)
		for i := range posts {
			posts[i] = Post{
				Author: &Author{Name: "new"}, Cover: &Cover{}, Comments: make([]Comment, 2), Likes: make([]Like, 1),
				Labels: []Label{saved, {Name: fmt.Sprint("new ", i)}, {Name: "shared"}},
			}
		}
		check(t, s.Create(&posts[0]).Error)
		check(t, s.Create(posts[1:]).Error)
		for _, p := range posts {
			s.wantStored(t, "posts", p.ID, "author_id", p.Author.ID)
			s.wantStored(t, "covers", p.Cover.ID, "post_id", p.ID)
			s.wantStored(t, "likes", p.Likes[0].ID, "subject_id", p.ID)
			for _, c := range p.Comments {
				s.wantStored(t, "comments", c.ID, "post_id", p.ID)
				if shardOf(c.ID) != shardOf(p.ID) {
					t.Errorf("a comment is in shard %d, its post in %d", shardOf(c.ID), shardOf(p.ID))
				}
			}
			var read Post
			check(t, s.Preload("Labels", func(db *gorm.DB) *gorm.DB {
				return db.Order("name")
			}).Where("author_id = ?", p.Author.ID).Take(&read).Error)
			slices.SortFunc(p.Labels, func(a, b Label) int { return strings.Compare(a.Name, b.Name) })
			if !slices.Equal(read.Labels, p.Labels) || p.Labels[1] != saved {
				t.Errorf("the post has the labels %v, but the struct %v", read.Labels, p.Labels)
			}
		}
	})
}

func TestAChildFollowsAParentThatIsSavedWithIt(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		migrateBlog(t, s)
		for range 6 {
			c := Comment{Post: &Post{Author: &Author{}}}
			check(t, s.Create(&c).Error)
			second := Comment{Post: c.Post}
			check(t, s.Create(&second).Error)
			third := Comment{}
			check(t, s.Model(c.Post).Association("Comments").Append(&third))
			for _, id := range []idgen.ID{c.ID, second.ID, third.ID} {
				s.wantStored(t, "comments", id, "post_id", c.Post.ID)
				if shardOf(id) != shardOf(c.Post.ID) {
					t.Errorf("a comment is in shard %d, its post in %d", shardOf(id), shardOf(c.Post.ID))
				}
			}
		}
	})
}
