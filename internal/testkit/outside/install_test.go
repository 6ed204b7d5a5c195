package outside

import (
	"archive/zip"
	"bytes"
	"fmt"
	"go/version"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const module = "github.com/snowshard/snowshard"

// stranger has an empty module and an empty module cache. Dependencies come from
// the real cache, served as a proxy, so nothing is fetched from a network.
type stranger struct {
	*testing.T
	dir string
	env []string
}

func newStranger(t *testing.T) stranger {
	if testing.Short() {
		t.Skip("it builds several programs")
	}
	s := stranger{T: t, dir: root}
	s.run("go", "mod", "download")
	proxy := "file://" + filepath.ToSlash(filepath.Join(s.run("go", "env", "GOMODCACHE"), "cache", "download"))
	s.dir = t.TempDir()
	s.env = []string{
		"GOMODCACHE=" + t.TempDir(), "GOBIN=" + s.dir, "GOFLAGS=-modcacherw " + os.Getenv("GOFLAGS"),
		"GOSUMDB=off", "GOWORK=off", "GOTOOLCHAIN=local", "GOPRIVATE=", "GOPROXY=" + proxy,
	}
	s.run("go", "mod", "init", "example.com/app")
	return s
}

func (s stranger) run(program string, args ...string) string {
	s.Helper()
	cmd := exec.Command(program, args...)
	var errOut bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &errOut
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s %v: %v\n%s", program, args, err, &errOut)
	}
	return strings.TrimSpace(string(out))
}

func (s stranger) write(path, content string) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o755))(s)
	must(0, os.WriteFile(path, []byte(content), 0o644))(s)
}

// program wraps the README's snippet in the imports and the lines that it takes for granted.
func program(tb testing.TB) string {
	blocks := fence.FindAllStringSubmatch(files(tb)["README.md"], 2)
	return fmt.Sprintf(`package main
import (
	"context"
	"fmt"
	"os"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"%[1]s/gormplugin"
	"%[1]s/idgen"
	"%[1]s/sharding"
)
%[2]s
func main() {
	ctx, dsn0, dsn1 := context.Background(), os.Args[1], os.Args[2]
	%[3]s
	fmt.Println(err, order.UserID, len(order.Items))
}
func check(err error) { if err != nil { panic(err) } }
`, module, blocks[0][2], blocks[1][2])
}

func (s stranger) installsAndRuns() {
	s.write(filepath.Join(s.dir, "main.go"), program(s))
	s.run("go", "get", module+"@v0.1.0")
	pure := s
	pure.env = append([]string{"CGO_ENABLED=0"}, s.env...)
	pure.run("go", "build", "-mod=mod", "-o", "app", ".")
	optional := regexp.MustCompile(`(?i).*(sqlite|redis|opentelemetry|cobra|goose|go-mysql-org).*`)
	if linked := optional.FindAllString(s.run("go", "version", "-m", "app"), -1); linked != nil {
		s.Errorf("a MySQL program links %q", linked)
	}
	k := testserver.MySQL
	if out := s.run("./app", k.NewDatabase(s), k.NewDatabase(s)); !strings.HasSuffix(out, "<nil> 7 1") {
		s.Errorf("the README's snippet printed %s", out)
	}

	// Their own tests run these two. To compile them again in this module cache would take minutes.
	s.run("go", "install", "-n", module+"/examples/quickstart@v0.1.0", module+"/cmd/snowshard@v0.1.0")
}

func TestItInstallsFromAModuleZip(t *testing.T) {
	s, all := newStranger(t), files(t)
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for path, content := range all {
		if strings.HasPrefix(path, "internal/testkit/interop/") {
			continue // a zip leaves out a nested module
		}
		must(must(archive.Create(module + "@v0.1.0/" + path))(t).Write([]byte(content)))(t)
	}
	must(0, archive.Close())(t)
	proxy := t.TempDir()
	for name, content := range map[string]string{
		"list": "v0.1.0\n", "v0.1.0.info": `{"Version":"v0.1.0"}`, "v0.1.0.mod": all["go.mod"], "v0.1.0.zip": packed.String(),
	} {
		s.write(filepath.Join(proxy, module, "@v", name), content)
	}
	s.env[len(s.env)-1] = strings.Replace(s.env[len(s.env)-1], "=", "=file://"+filepath.ToSlash(proxy)+",", 1)
	s.installsAndRuns()
}

func TestItInstallsFromAGitURL(t *testing.T) {
	s := newStranger(t)
	origin := stranger{T: t, dir: t.TempDir()}
	for path, content := range files(t) {
		s.write(filepath.Join(origin.dir, path), content)
	}
	for _, args := range []string{
		"init -q", "add .", "-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm release", "tag v0.1.0",
	} {
		origin.run("git", strings.Fields(args)...)
	}
	s.env = append(s.env, "GONOPROXY="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+filepath.ToSlash(origin.dir)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	// The files are those of the zip, which is built and run.
	s.write(filepath.Join(s.dir, "main.go"), program(s))
	s.run("go", "get", module+"/gormplugin@v0.1.0", module+"/cmd/snowshard@v0.1.0")
	if listed := s.run("go", "list", "-mod=mod", "-deps", ".", module+"/cmd/snowshard"); !strings.Contains(listed, module+"/sharding") {
		t.Errorf("the program and the command need only\n%s", listed)
	}
}

func TestTheGoLineIsTheLowestThatDependenciesAllow(t *testing.T) {
	s, highest := stranger{T: t, dir: root}, "go1"
	const goVersion = "{{with .Module}}{{if not .Main}}go{{.GoVersion}}{{end}}{{end}}"
	for line := range strings.FieldsSeq(s.run("go", "list", "-deps", "-test", "-f", goVersion, "./...")) {
		if version.Compare(line, highest) > 0 {
			highest = line
		}
	}
	if own := "go" + s.run("go", "list", "-m", "-f", "{{.GoVersion}}"); own != highest || strings.Contains(files(t)["go.mod"], "replace") {
		t.Errorf("go.mod asks for %s and its dependencies for %s, or it has a replace", own, highest)
	}
}
