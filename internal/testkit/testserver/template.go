package testserver

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
)

// template is a data folder that servers start from a copy of, since installing one takes
// seconds. It is kept in the user's cache, for every test process, and may be deleted between runs.
type template struct {
	once sync.Once
	dir  string
	err  error
}

var templates = map[Kind]*template{MySQL: {}, MariaDB: {}}

func (t *template) copyTo(r recipe, server, dir string) error {
	if t.once.Do(func() { t.dir, t.err = r.template(server) }); t.err != nil {
		return t.err
	}
	return os.CopyFS(filepath.Join(dir, "data"), os.DirFS(t.dir))
}

// template returns the data folder for this build of the server and these options.
func (r recipe) template(server string) (string, error) {
	program, err := os.Stat(server)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	key := sha256.Sum256(fmt.Append(nil, server, program.Size(), program.ModTime().Unix(), r.storageIn(""), r.install))
	dir := filepath.Join(cache, "snowshard-test", fmt.Sprintf("%s-%x", r.product, key[:8]))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	return dir, r.installAt(dir)
}

// installAt makes dir appear whole, or leaves the one that another process has made meanwhile.
func (r recipe) installAt(dir string) error {
	installer, err := find(r.product, r.installer)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "installing")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if out, err := exec.Command(installer, slices.Concat(r.storageIn(work), r.install)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", installer, err, out)
	}
	data := filepath.Join(work, "data")
	if err := os.RemoveAll(filepath.Join(data, "auto.cnf")); err != nil { // each copy makes its own server_uuid
		return err
	}
	if err := os.Rename(data, dir); !os.IsExist(err) {
		return err
	}
	return nil
}
