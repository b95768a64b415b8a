package ccm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"

	"github.com/instancekit/instancekit/instances/ccm/internal/strict"
)

// inputs are the flags that the read-only subcommands share.
type inputs struct {
	provider, config, nodes, kubeconfig, output string
}

func (in *inputs) addFlags(command *cobra.Command, provider string) {
	flags := command.Flags()
	flags.StringVar(&in.provider, "cloud-provider", provider, "The name of this CCM's provider.")
	flags.StringVar(&in.config, "cloud-config", "", "The CCM's config file.")
	flags.StringVar(&in.nodes, "nodes", "", `Read the Nodes from this output of "kubectl get nodes -o yaml" or "-o json".`)
	flags.StringVar(&in.kubeconfig, "kubeconfig", "", "Read the Nodes from this cluster. The default is kubectl's.")
	flags.StringVarP(&in.output, "output", "o", "table", "The format: table or json.")
	command.PreRunE = func(*cobra.Command, []string) error {
		if in.nodes != "" && in.kubeconfig != "" {
			return errors.New("--nodes and --kubeconfig both say where the Nodes are; give one of them")
		}
		if in.output != "table" && in.output != "json" {
			return fmt.Errorf("-o %s is no format; use table or json", in.output)
		}
		return nil
	}
}

// readNodes returns the cluster's Nodes, by name.
func (in *inputs) readNodes(ctx context.Context) (nodes []*v1.Node, err error) {
	if in.nodes != "" {
		nodes, err = nodesFromFile(in.nodes)
	} else if nodes, err = nodesFromCluster(ctx, in.kubeconfig); err != nil {
		err = fmt.Errorf("reading the cluster's Nodes: %w; check --kubeconfig, or give --nodes", err)
	}
	slices.SortFunc(nodes, func(a, b *v1.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, err
}

func clientConfig(kubeconfig string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil // migrating would write a file
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.Timeout, config.QPS, config.Burst = 30*time.Second, 50, 100
	return config, nil
}

func nodesFromCluster(ctx context.Context, kubeconfig string) (nodes []*v1.Node, err error) {
	config, err := clientConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Nodes().List(ctx, o)
	})
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		if node, ok := object.(*v1.Node); ok {
			nodes = append(nodes, node)
		}
		return nil
	})
	return nodes, err
}

const maxNodesSize = 256 << 20

func nodesFromFile(path string) ([]*v1.Node, error) {
	data, err := readFile(path, maxNodesSize)
	if err != nil {
		return nil, fmt.Errorf("--nodes: %w", err)
	}
	nodes, err := decodeNodes(path, data)
	if err != nil {
		return nil, fmt.Errorf("%w\n--nodes takes the whole output of \"kubectl get nodes -o yaml\" or \"-o json\"", err)
	}
	return nodes, nil
}

// A nodeDocument is a Node, or a list of them.
type nodeDocument struct {
	v1.Node
	Items []*v1.Node `json:"items"`
}

func decodeNodes(path string, data []byte) (nodes []*v1.Node, err error) {
	documents, err := strict.Objects[nodeDocument](path, data)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	for _, document := range documents {
		// kubectl writes a list's kind after its items, so this also catches a cut file.
		switch kind := strings.ToLower(document.Kind); {
		case kind == "node":
			nodes = append(nodes, &document.Node)
		case (kind == "list" || kind == "nodelist") && document.Items != nil:
			nodes = append(nodes, document.Items...)
		default:
			return nil, fmt.Errorf("%s has the kind %q, and not Node, or List with items; it may be cut short", path, document.Kind)
		}
	}
	seen := map[string]bool{}
	for i, node := range nodes {
		switch {
		case node == nil || node.Name == "":
			return nil, fmt.Errorf("%s: item %d has no metadata.name", path, i+1)
		case node.Kind != "" && !strings.EqualFold(node.Kind, "Node"):
			return nil, fmt.Errorf("%s: %q is a %s, not a Node", path, node.Name, node.Kind)
		case seen[node.Name]:
			return nil, fmt.Errorf("%s has the node %q twice", path, node.Name)
		}
		seen[node.Name] = true
		if err := respell(node); err != nil {
			return nil, fmt.Errorf("%s: node %q: %w", path, node.Name, err)
		}
	}
	return nodes, nil
}

// respell repairs the letter case of conditions in an edited file, where status: true would
// otherwise pass for a silent kubelet.
func respell(node *v1.Node) error {
	for i := range node.Status.Conditions {
		c := &node.Status.Conditions[i]
		c.Type, _ = spelling(c.Type, v1.NodeReady, v1.NodeNetworkUnavailable)
		var ok bool
		if c.Status, ok = spelling(c.Status, v1.ConditionTrue, v1.ConditionFalse, v1.ConditionUnknown); !ok && (c.Type == v1.NodeReady || c.Type == v1.NodeNetworkUnavailable) {
			return fmt.Errorf("the status of %s is %q, and not True, False or Unknown", c.Type, c.Status)
		}
	}
	return nil
}

func spelling[T ~string](word T, known ...T) (T, bool) {
	if i := slices.IndexFunc(known, func(k T) bool { return strings.EqualFold(string(k), string(word)) }); i >= 0 {
		return known[i], true
	}
	return word, false
}
