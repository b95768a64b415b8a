package ccm

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/dynamic"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
	"github.com/instancekit/instancekit/mapper/nodegroup/clusterapi"
)

// groupsConfig is the nodeGroups section of a config file.
type groupsConfig struct {
	Tag         string `json:"tag"`
	DetachedTag string `json:"detachedTag"`
	RevisionTag string `json:"revisionTag"`
	Declared    []struct {
		Name     string `json:"name" required:"true"`
		Role     string `json:"role"`
		Min      int    `json:"min"`
		Max      *int   `json:"max"`
		Target   *int   `json:"target"`
		Revision string `json:"revision"`
	} `json:"declared"`
}

func (c groupsConfig) layout() nodegroup.Layout {
	l := nodegroup.Layout{Tag: c.Tag, DetachedTag: c.DetachedTag, RevisionTag: c.RevisionTag}
	for _, d := range c.Declared {
		g := nodegroup.Group{
			Name:     d.Name,
			Role:     d.Role,
			Min:      d.Min,
			Max:      nodegroup.NoMax,
			Target:   d.Min,
			Revision: d.Revision,
		}
		if d.Max != nil {
			g.Max = *d.Max
		}
		if d.Target != nil {
			g.Target = *d.Target
		}
		l.Groups = append(l.Groups, g)
	}
	return l
}

func (c groupsConfig) validate() error {
	l := c.layout()
	if err := l.Validate(); err != nil {
		return within("declared: ", err)
	}

	var errs []error
	if len(l.Groups) > 0 && l.Tag == "" {
		errs = append(errs, errors.New("tag: it is missing; give the key of the server tag that names a group"))
	}
	for i, g := range l.Groups {
		errs = append(errs, within(fmt.Sprintf("declared[%d].target: ", i), g.CheckSize(g.Target)))
		if g.Revision != "" && l.RevisionTag == "" {
			errs = append(errs, fmt.Errorf(
				"declared[%d].revision: servers have nothing to compare it with; set nodeGroups.revisionTag", i))
		}
	}
	return errors.Join(errs...)
}

// discovery holds the flags that find groups beyond those in the config file.
type discovery struct {
	texts      []string
	kubeconfig string

	tagSpecs, apiSpecs []nodegroup.Spec
	client             dynamic.Interface
}

func (d *discovery) addFlags(command *cobra.Command) {
	command.Flags().StringArrayVar(&d.texts, "node-group-auto-discovery", nil,
		`Find groups by a spec: "clusterapi:namespace=NAME,clusterName=NAME,LABEL=VALUE" or `+
			`"tag:KEY=VALUE,KEY". Repeat it for more. Labels are those of the group's object, not of its Nodes.`)
	command.Flags().StringVar(&d.kubeconfig, "management-kubeconfig", "",
		"Read Cluster API's objects from this cluster. The default is the Nodes' cluster.")
}

// prepare checks the flags, and sends no request.
func (d *discovery) prepare(in inputs, config groupsConfig) error {
	for _, text := range d.texts {
		spec, err := nodegroup.ParseSpec(text)
		switch {
		case err != nil:
			return fmt.Errorf("--node-group-auto-discovery: %w", err)
		case spec.Source == nodegroup.FromTags:
			d.tagSpecs = append(d.tagSpecs, spec)
		default:
			d.apiSpecs = append(d.apiSpecs, spec)
		}
	}

	switch {
	case d.tagSpecs != nil && config.Tag == "":
		return errors.New(`a "tag:" spec needs the tag that names a server's group; ` +
			`set nodeGroups.tag in the --cloud-config or --instances-config`)
	case d.apiSpecs == nil && d.kubeconfig != "":
		return errors.New(`--management-kubeconfig is for Cluster API; ` +
			`add --node-group-auto-discovery=clusterapi:clusterName=NAME`)
	case d.apiSpecs == nil:
		return nil
	case d.kubeconfig == "" && in.nodes != "":
		return errors.New(`a "clusterapi:" spec needs a cluster, and --nodes gives none; add --management-kubeconfig`)
	case d.kubeconfig == "":
		d.kubeconfig = in.kubeconfig
	}

	rest, err := clientConfig(d.kubeconfig)
	if err == nil {
		d.client, err = dynamic.NewForConfig(rest)
	}
	if err != nil {
		return fmt.Errorf("connecting to Cluster API: %w; check --management-kubeconfig", err)
	}
	return nil
}

// list reads a part's servers, and the groups that the specs select, with their members in this part.
func (a typedAdapter[S]) list(
	ctx context.Context, name string, d discovery, tag string,
) (nodegroup.Listing, []nodegroup.Group, error) {
	m := a.Mapper()
	m.Invalidate() // The provider may have turned the cache on.
	servers, err := m.All(ctx)
	if err != nil {
		return nodegroup.Listing{}, nil, err
	}

	groups, err := discover(ctx, d, tag, m, servers)
	return nodegroup.NewListing(name, m, servers, a.Excludes), groups, err
}

// mergeGroups adds one part's groups to those of the earlier parts. A group that both have gets
// the servers of both.
func mergeGroups(groups, more []nodegroup.Group) []nodegroup.Group {
	index := map[string]int{}
	for i, g := range groups {
		index[g.Name] = i
	}

	for _, g := range more {
		if i, ok := index[g.Name]; ok {
			groups[i].Servers = append(groups[i].Servers, g.Servers...)
			groups[i].Detached = append(groups[i].Detached, g.Detached...)
		} else {
			groups = append(groups, g)
		}
	}
	return groups
}

// discover returns the groups that the specs select.
func discover[S any](
	ctx context.Context, d discovery, tag string, m *mapper.Mapper[S], servers []mapper.Server[S],
) (groups []nodegroup.Group, err error) {
	if d.apiSpecs != nil {
		groups, err = clusterapi.Discover(ctx, d.client, m.IDs(), d.apiSpecs...)
		if err != nil {
			return nil, fmt.Errorf(
				"reading Cluster API's groups (--management-kubeconfig chooses the cluster): %w", err)
		}
	}
	if d.tagSpecs != nil {
		groups = append(groups, nodegroup.Discover(tag, servers, d.tagSpecs...)...)
	}
	return groups, nil
}
