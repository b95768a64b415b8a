package e2e

// This file follows the README's commands, and docs/walkthrough.md from an empty folder.

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const walkthrough = "docs/walkthrough.md"

// goEnvironment gives the go command the developer's caches and flags, and no network.
func (c *cluster) goEnvironment() []string {
	c.Helper()
	config, err := os.UserConfigDir()
	c.must(err)
	env := []string{"XDG_CONFIG_HOME=" + config, "GOPROXY=off", "GOSUMDB=off", "GOTOOLCHAIN=local"}
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOFLAGS"} {
		value, err := exec.CommandContext(c.Context(), "go", "env", name).Output()
		c.must(err)
		env = append(env, name+"="+strings.TrimSpace(string(value)))
	}
	return env
}

// linkCheckout puts the clone into the test's folder, as "instancekit".
func (c *cluster) linkCheckout() {
	c.Helper()
	root, err := filepath.Abs(checkout)
	c.must(err)
	c.must(os.Symlink(root, filepath.Join(c.dir, "instancekit")))
}

func TestTheREADMEsCommands(t *testing.T) {
	t.Parallel()
	c := &cluster{TB: t, dir: t.TempDir()}
	c.linkCheckout()

	// This test is a part of "make test", so that only prints what it would do.
	script := "cd -P instancekit\n" + c.commands("README.md", "make test")
	out := c.mustShell(script, append(c.goEnvironment(), "MAKEFLAGS=n")...)
	c.mentions(out, "gone (ServerNotFound)", "go test -race")
}

// A terminal keeps its folder and its variables from one block to the next.
type terminal struct {
	*cluster
	env []string
}

const (
	restoreState = ". ~/state\n"
	saveState    = `{ export -p; echo "cd '$PWD'"; } > ~/state`
)

func (t terminal) paste(script string) string {
	t.Helper()
	return t.mustShell(restoreState+script+saveState, t.env...)
}

// save writes the block that follows the page's words "as `name`".
func (t terminal) save(name string) {
	t.Helper()
	block := regexp.MustCompile("(?s)as `" + regexp.QuoteMeta(name) + "`.*?```\\w+\n(.*?)```").FindStringSubmatch(t.page(walkthrough))
	if block == nil {
		t.Fatalf("the walkthrough has no file %s", name)
	}
	t.write("acme-ccm/"+name, block[1])
}

// startMock runs the walkthrough's cloud, and returns its port. The page's own may be in use.
func (t terminal) startMock() (port string) {
	t.Helper()
	t.mentions(t.page(walkthrough), "`go run ./examples/walkthrough/mockapi`")
	t.must(build(checkout, "./examples/walkthrough/mockapi"))
	_, help, _ := t.run("mockapi", nil, "-help")
	t.mentions(help, `(default "8470")`)

	port = t.freePort()
	t.start(filepath.Join(bin, "mockapi"), nil, "-port", port)
	t.eventually("the mock listens", func() bool {
		connection, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && connection.Close() == nil
	})
	return port
}

func TestTheWalkthrough(t *testing.T) {
	c := newCluster(t)
	c.linkCheckout()
	c.write("state", "")
	user := terminal{c, c.goEnvironment()}

	t.Log("steps 1 to 3: a module, a backend and its test")
	user.paste(c.commands(walkthrough, "go mod init"))
	user.save("backend.go")
	user.save("backend_test.go")
	c.mentions(user.paste(c.commands(walkthrough, "go test")), "ok  \texample.com/acme-ccm")

	t.Log("step 4: in shadow")
	user.save("shadow_test.go")
	c.mentions(user.paste(c.commands(walkthrough, "go test")), "ok  \texample.com/acme-ccm")

	t.Log("step 5: the command")
	user.save("main.go")
	user.save("nodes.yaml")
	table := user.paste(strings.Replace(c.commands(walkthrough, "explain"), ":8470", ":"+user.startMock(), 1))
	c.mentions(c.page(walkthrough), "```text\n"+table+"```")

	t.Log("step 6: a running CCM")
	c.start("sh", []string{c.path()}, "-ec", restoreState+"exec "+c.commands(walkthrough, "--leader-elect"))
	user.paste(c.commands(walkthrough, "kubectl create"))
	c.mentions(summary(c.waitInitialized("worker-1")), "acme://1 small  north-a [{InternalIP 192.0.2.1}]")
}
