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
)

// inputs are the flags that the read-only subcommands share.
type inputs struct {
	setupFlags
	nodes, kubeconfig, output string

	fromStdin []*v1.Node // Standard input can be read only once.
}

func (in *inputs) addFlags(command *cobra.Command, provider string) {
	flags := command.Flags()
	flags.StringVar(&in.provider, "cloud-provider", provider, "The name of this CCM's provider.")
	flags.StringVar(&in.cloudConfig, "cloud-config", "", "The CCM's config file.")
	flags.StringVar(&in.instancesConfig, "instances-config", "", instancesConfigUsage)
	flags.StringVar(&in.clusterName, "cluster-name", "kubernetes", "The CCM's --cluster-name.")
	flags.StringVar(&in.clusterCIDR, "cluster-cidr", "", "The CCM's --cluster-cidr.")
	flags.StringVar(&in.nodes, "nodes", "",
		`Read the Nodes from this output of "kubectl get nodes -o yaml" or "-o json", `+
			`or of "kubectl cluster-info dump". "-" is standard input.`)
	flags.StringVar(&in.kubeconfig, "kubeconfig", "", "Read the Nodes from this cluster. The default is kubectl's.")
	flags.StringVarP(&in.output, "output", "o", "table", "The format: table or json.")

	command.PreRunE = func(*cobra.Command, []string) error {
		if in.nodes != "" && in.kubeconfig != "" {
			return errors.New("--nodes and --kubeconfig both say where the Nodes are; give one of them")
		}
		if in.output != "table" && in.output != "json" {
			return fmt.Errorf("-o %s is no format; use table or json", in.output)
		}

		var err error
		if in.nodes == "-" {
			in.fromStdin, err = nodesFromPipe(command.InOrStdin())
		}
		return err
	}
}

// readNodes returns the cluster's Nodes, sorted by name.
func (in *inputs) readNodes(ctx context.Context) ([]*v1.Node, error) {
	if in.nodes == "-" {
		return sortedByName(in.fromStdin), nil
	}
	if in.nodes != "" {
		nodes, err := nodesFromFile(in.nodes)
		return sortedByName(nodes), err
	}

	nodes, err := nodesFromCluster(ctx, in.kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's Nodes: %w; check --kubeconfig, or give --nodes", err)
	}
	return sortedByName(nodes), nil
}

func sortedByName(nodes []*v1.Node) []*v1.Node {
	slices.SortFunc(nodes, func(a, b *v1.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

func clientConfig(kubeconfig string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // Migrating would write a file.

	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, err
	}

	config.Timeout = 30 * time.Second
	config.QPS = 50
	config.Burst = 100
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
