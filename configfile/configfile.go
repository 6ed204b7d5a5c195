// Package configfile reads a cluster's config from YAML, so that apps and the
// snowshard command share one file.
//
// In any value, ${NAME} stands for an environment variable, and $${ for ${ itself.
// An error names the line, and never quotes a DSN or the value of a variable.
package configfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/sharding"
)

// maxBytes bounds a config file.
const maxBytes = 1 << 20

// File is all that a config file says.
type File struct {
	Config sharding.Config
	// RedisCounter is nil unless the file has that section. Package redisconfig makes a source of IDs of it.
	RedisCounter *RedisCounter
	// Users may log in to snowshard serve. Nothing else reads them.
	Users []User
}

// Load reads a config file. Paths in SQLite DSNs are left as written, and so are
// relative to the working directory. It refuses a file with a redis_counter, which
// the config alone cannot hold; use [Read].
func Load(path string) (sharding.Config, error) {
	file, err := Read(path)
	if file.RedisCounter != nil {
		return sharding.Config{}, fmt.Errorf("configfile: %s has a redis_counter; use configfile.Read and redisconfig.Open", path)
	}
	return file.Config, err
}

// Read is [Load] for any config file.
func Read(path string) (File, error) {
	source, err := os.Open(path)
	if err != nil {
		return File{}, fmt.Errorf("configfile: %w", err)
	}
	defer source.Close()
	file, err := read(source)
	if err != nil {
		return File{}, fmt.Errorf("configfile: %s: %w", path, err)
	}
	return file, nil
}

func read(file io.Reader) (cfg File, err error) {
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return cfg, err
	}
	if len(content) > maxBytes {
		return cfg, errors.New("the file is larger than 1 MiB")
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return cfg, syntaxError(err)
		}
		if node := document.Content[0]; !isNull(node) && root != nil {
			return cfg, errorAt(node, "a second document starts here; keep one")
		} else if !isNull(node) {
			root = node
		}
	}
	if root == nil {
		return cfg, errors.New("the file is empty; it needs driver and databases")
	}
	if err := settings(&cfg)(root); err != nil || cfg.RedisCounter == nil {
		return cfg, err
	}
	if cfg.Config.LeaseLength != 0 {
		return cfg, errors.New("the redis_counter takes no lease; remove lease_length")
	}
	cfg.Config.Layout = cmp.Or(cfg.Config.Layout, idgen.Counter())
	return cfg, nil
}

var commitModes = map[string]sharding.CommitMode{
	"atomic": sharding.Atomic, "one_database": sharding.OneDatabase, "best_effort": sharding.BestEffort,
}

func settings(file *File) field {
	cfg := &file.Config
	return mapping(map[string]field{
		"redis_counter":      redisCounter(&file.RedisCounter),
		"users":              users(&file.Users),
		"driver":             choice(&cfg.Driver, map[string]string{"mysql": "mysql", "sqlite3": "sqlite3", "sqlite": "sqlite"}),
		"databases":          list(&cfg.Databases, database),
		"all_shards":         boolean(&cfg.AllShards),
		"tables":             list(&cfg.Tables, table),
		"layout":             layout(&cfg.Layout),
		"since":              date(&cfg.Since),
		"table_rows":         number(&cfg.TableRows),
		"commit":             choice(&cfg.Commit, commitModes),
		"require_pruning":    boolean(&cfg.RequirePruning),
		"no_rollover":        boolean(&cfg.NoRollover),
		"no_recovery":        boolean(&cfg.NoRecovery),
		"no_statement_cache": boolean(&cfg.NoStatementCache),
		"catalog_trust":      duration(&cfg.CatalogTrust),
		"lease_length":       duration(&cfg.LeaseLength),
		"max_tables":         number(&cfg.MaxTables),
		"max_held_bytes":     number(&cfg.MaxHeldBytes),
		"max_spill_bytes":    number(&cfg.MaxSpillBytes),
	}, "driver", "databases")
}

func database(d *sharding.Database) field {
	return mapping(map[string]field{
		"name":     text(&d.Name),
		"dsn":      text(&d.DSN),
		"shards":   list(&d.Shards, number),
		"replicas": list(&d.Replicas, text),
	}, "name", "dsn")
}

var periods = map[string]sharding.Period{
	"auto": sharding.Auto, "day": sharding.Day, "month": sharding.Month, "year": sharding.Year, "none": sharding.NoPeriod,
}

func table(t *sharding.Table) field {
	return mapping(map[string]field{
		"name":           text(&t.Name),
		"id":             text(&t.ID),
		"key":            text(&t.Key),
		"parent":         text(&t.Parent),
		"period":         choice(&t.Period, periods),
		"local_unique":   boolean(&t.LocalUnique),
		"mutable_key":    boolean(&t.MutableKey),
		"mutable_parent": boolean(&t.MutableParent),
		"no_id":          boolean(&t.NoID),
		"reference":      boolean(&t.Reference),
	}, "name")
}

// layout is a preset's name, or Classic with some fields changed.
func layout(l *idgen.Layout) field {
	return func(node *yaml.Node) error {
		if node.Kind == yaml.ScalarNode {
			return choice(l, map[string]idgen.Layout{
				"classic": idgen.Classic(), "wide": idgen.Wide(), "counter": idgen.Counter(), "compact": idgen.Compact(),
			})(node)
		}
		*l = idgen.Classic()
		err := mapping(map[string]field{
			"epoch": date(&l.Epoch), "tick": duration(&l.Tick),
			"time_bits": number(&l.TimeBits), "shard_bits": number(&l.ShardBits),
			"worker_bits": number(&l.WorkerBits), "sequence_bits": number(&l.SequenceBits),
		})(node)
		if invalid := l.Validate(); err == nil && invalid != nil {
			return errorAt(node, "%v", invalid)
		}
		return err
	}
}

func date(t *time.Time) field {
	return scalar(t, "a date such as 2026-01-31, or a time such as 2026-01-31T12:00:00Z", func(s string) (t time.Time, err error) {
		err = (&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!timestamp", Value: s}).Decode(&t)
		return t.UTC(), err
	})
}
