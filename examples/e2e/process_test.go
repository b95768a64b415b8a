package e2e

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	authv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// bin holds the CCMs, each built in its own module.
var bin string

func TestMain(m *testing.M) {
	log.SetLogger(klog.Background()) // else envtest complains
	var err error
	if bin, err = filepath.Abs("../../bin"); err == nil {
		err = errors.Join(build(checkout, "./examples/ccm"), build("../providers", "./cmd/..."))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if code == 0 && ranEveryTest() {
		if err := checkEveryBlockWasRun(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func build(module, packages string) error {
	command := exec.Command("go", "build", "-C", module, "-o", bin+"/", packages)
	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, out)
	}
	return nil
}

// environ has nothing of the developer's, so that no SDK finds real credentials.
func (c *cluster) environ(more ...string) []string {
	return append(more, "HOME="+c.dir, "AWS_EC2_METADATA_DISABLED=true")
}

type process struct {
	log  func() string
	kill func()
	port string
	pid  int
}

func (c *cluster) start(program string, env []string, args ...string) process {
	c.Helper()
	file, err := os.CreateTemp(c.dir, "log")
	c.must(err)
	defer file.Close()
	command := exec.Command(program, args...)
	command.Stdout, command.Stderr, command.Env = file, file, c.environ(env...)
	c.must(command.Start())
	p := process{
		pid:  command.Process.Pid,
		kill: sync.OnceFunc(func() { _, _ = command.Process.Kill(), command.Wait() }),
		log: func() string {
			data, _ := os.ReadFile(file.Name())
			return string(data)
		},
	}
	c.Cleanup(func() {
		if p.kill(); c.Failed() {
			log := p.log()
			c.Logf("the end of %s's log:\n%s", filepath.Base(program), log[max(len(log)-6000, 0):])
		}
	})
	return p
}

// run returns the output and the exit code of a subcommand.
func (c *cluster) run(program string, env []string, args ...string) (stdout, stderr string, code int) {
	c.Helper()
	var out, errs bytes.Buffer
	command := exec.CommandContext(c.Context(), filepath.Join(bin, program), args...)
	command.Stdout, command.Stderr, command.Env = &out, &errs, c.environ(env...)
	if err := command.Run(); command.ProcessState == nil {
		c.Fatal(err)
	}
	return out.String(), errs.String(), command.ProcessState.ExitCode()
}

func (c *cluster) token(account string) string {
	c.Helper()
	request, err := c.client.CoreV1().ServiceAccounts("kube-system").CreateToken(c.Context(), account, &authv1.TokenRequest{}, metav1.CreateOptions{})
	c.must(err)
	return request.Status.Token
}

// kubeconfig returns the path of one for a service account of kube-system.
func (c *cluster) kubeconfig(account string) string {
	c.Helper()
	data, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: "c",
		Contexts:       map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: c.config.Host, CertificateAuthorityData: c.config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"c": {Token: c.token(account)}},
	})
	c.must(err)
	return c.write(account+".kubeconfig", string(data))
}

// shortWaits is a config's instances section, with every deletion rule still on.
const shortWaits = "instances: {maxStaleness: 500ms, deletion: {minNodeAge: 1s, missInterval: 500ms, blindHold: 5s}}\n"

// addArgument gives the Deployment another argument.
func (c *cluster) addArgument(argument string) {
	c.Helper()
	patch := fmt.Sprintf(`[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": %q}]`, argument)
	c.kubectl("", "patch", "-n", "kube-system", "deployment", "example-ccm", "--type=json", "-p", patch)
}

// startCCM runs a CCM with the Deployment's arguments, as its service account.
func (c *cluster) startCCM(program, provider, config string, env ...string) process {
	c.Helper()
	deployment, err := c.client.AppsV1().Deployments("kube-system").Get(c.Context(), "example-ccm", metav1.GetOptions{})
	c.must(err)
	pod := deployment.Spec.Template.Spec
	kubeconfig := c.kubeconfig(pod.ServiceAccountName)

	port := c.freePort()
	p := c.start(filepath.Join(bin, program), env, append(pod.Containers[0].Args,
		"--cloud-provider="+provider, "--cloud-config="+config, "--bind-address=127.0.0.1", "--secure-port="+port, "--webhook-secure-port=0",
		"--kubeconfig="+kubeconfig, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig,
		"--node-monitor-period=200ms", "--node-status-update-frequency=1s")...)
	p.port = port
	c.Cleanup(func() {
		if log := p.log(); strings.Contains(log, "forbidden") || strings.Contains(log, "panic") {
			c.Errorf("the CCM lacks a right, or panicked:\n%s", log)
		}
	})
	return p
}

func (c *cluster) freePort() string {
	c.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	_, port, err := net.SplitHostPort(listener.Addr().String())
	c.must(errors.Join(err, listener.Close()))
	return port
}

// get reads a path of the CCM's own endpoint, whose certificate is self-signed.
func (c *cluster) get(p process, path string) (body string, status int) {
	c.Helper()
	request, err := http.NewRequestWithContext(c.Context(), http.MethodGet, "https://127.0.0.1:"+p.port+path, nil)
	c.must(err)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}).RoundTrip(request)
	c.must(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	c.must(err)
	return string(data), response.StatusCode
}

func (c *cluster) mentions(text string, words ...string) {
	c.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			c.Errorf("no %q in:\n%.6000s", word, text)
		}
	}
}
