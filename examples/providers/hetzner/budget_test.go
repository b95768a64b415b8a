package hetzner

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
)

var printBudget = flag.Bool("budget", false, "print the table of the budget's cases")

// A world is Kubernetes' own controllers and both mocks, on a virtual clock.
type world struct {
	*testing.T
	cluster      *fakecluster.Cluster
	cloud, robot *mock.HetznerAPI
	// storePassword changes the file with the password for Robot.
	storePassword func(string)
}

// inWorld runs the CCM with its default options, and with three healthy nodes of each part.
func inWorld(t *testing.T, config Config, f func(*world)) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, cluster *fakecluster.Cluster) {
		w := &world{T: t, cluster: cluster, cloud: mock.HetznerCloud(), robot: mock.HetznerRobot()}
		w.robot.EnforceQuotas()
		for scheme, api := range map[string]*mock.HetznerAPI{"hcloud": w.cloud, "hrobot": w.robot} {
			api.SetLatency(20 * time.Millisecond)
			for i := range 3 {
				name := fmt.Sprint(scheme, i)
				id := fmt.Sprintf("%s://%d", scheme, api.Add(mock.HetznerServer{Name: name, IPv4: "192.0.2.1"}))
				node := fake.Node(name, fake.ProviderID(id), fake.Age(time.Hour), fake.Ready(v1.ConditionTrue))
				must(t, cluster.Add(node))
			}
		}

		config.RobotPasswordFile, w.storePassword = ccmtest.SecretFile(t, mock.Token)
		setup := setupAt(mock.InMemoryURL, config)
		setup.Options = ccm.Config{}.Options()
		transport := mock.InMemory{Handler: both(w.cloud, w.robot)}
		cloud, err := newCloudAdapter(setup, transport)
		must(t, err)
		robot, err := newRobotAdapter(setup, transport)
		must(t, err)
		combined, err := instances.Combine(cloud.Part("cloud"), robot.Part("robot"))
		must(t, err)

		must(t, cluster.Start(combined))
		f(w)
	})
}

// both serves the two APIs at one URL, as setupAt expects.
func both(cloud, robot *mock.HetznerAPI) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/v1/", cloud)
	mux.Handle("/", robot)
	return mux
}

func TestBudget(t *testing.T) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CASE\t\tROBOT LISTS\tBAR\tALL OF ROBOT\tALL OF CLOUD")
	for _, c := range []struct {
		id, what string
		bar      int
		run      func(*world)
	}{
		{"M1", "240 Cloud nodes join by name in 1 h", 15, cloudNodesJoin},
		{"M2", "one NotReady node matches nothing, 1 h", 30, oneNodeMatchesNothing},
	} {
		t.Run(c.id, func(t *testing.T) {
			inWorld(t, Config{}, func(w *world) {
				c.run(w)

				lists := w.robot.Requests()["GET /server"]
				if lists == 0 || lists > c.bar {
					t.Errorf("%s: Robot was listed %d times, and the bar is %d", c.what, lists, c.bar)
				}
				fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\n",
					c.id, c.what, lists, c.bar, len(w.robot.Arrivals()), len(w.cloud.Arrivals()))
			})
		})
	}

	t.Run("R", func(t *testing.T) {
		inWorld(t, Config{}, func(w *world) {
			w.anHourWithRobotsOff(10)

			fmt.Fprintln(table, "\nCASE\t\tREQUESTS\tBAR")
			for _, route := range slices.Sorted(maps.Keys(mock.RobotQuotas)) {
				got, bar := w.robot.Requests()[route], mock.RobotQuotas[route]/2
				if got > bar {
					t.Errorf("%s: Robot got %d requests, and the bar is %d", route, got, bar)
				}
				fmt.Fprintf(table, "R\t10 Robot servers are off, 1 h: %s\t%d\t%d\n", route, got, bar)
			}
		})
	})

	if *printBudget {
		must(t, table.Flush())
	}
}

// cloudNodesJoin also checks that each node is initialized before the next one joins.
func cloudNodesJoin(w *world) {
	const nodes = 240
	for i := range nodes {
		name := fmt.Sprint("joining", i)
		id := w.cloud.Add(mock.HetznerServer{Name: name, IPv4: "192.0.2.2"})
		must(w.T, w.cluster.Add(fake.Node(name, fake.Uninitialized(), fake.Ready(v1.ConditionFalse))))
		time.Sleep(time.Hour / nodes)

		node := w.cluster.Node(name)
		if node == nil || mapper.Uninitialized(node) || node.Spec.ProviderID != fmt.Sprint("hcloud://", id) {
			w.Fatalf("node %s is stuck: %v", name, node)
		}

		// A kubelet turns Ready once its network is up.
		must(w.T, w.cluster.UpdateStatus(name, fake.Ready(v1.ConditionTrue)))
	}
}

// oneNodeMatchesNothing has a kubelet that reports, so its Node stays, and is asked about all the time.
func oneNodeMatchesNothing(w *world) {
	must(w.T, w.cluster.Add(fake.Node("stranger", fake.Uninitialized(), fake.Ready(v1.ConditionFalse))))
	for range time.Hour / time.Minute {
		time.Sleep(time.Minute)
		must(w.T, w.cluster.UpdateStatus("stranger", fake.Ready(v1.ConditionFalse)))
	}

	if node := w.cluster.Node("stranger"); node.Spec.ProviderID != "" {
		w.Errorf("the node was bound to %s", node.Spec.ProviderID)
	}
}
