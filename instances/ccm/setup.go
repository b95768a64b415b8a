package ccm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/restapi"
)

// Setup is what the command line and the config file say.
type Setup[C any] struct {
	// Config is the provider's own settings.
	Config C
	// Options is the file's instances section, with hooks for metrics and events. With parts,
	// it is the shared options, and [Setup.PartOptions] adds the hooks.
	Options instances.Options
	// Recorder records events as the CCM. In explain and validate, it drops them.
	Recorder record.EventRecorder
	// ClusterName is the value of --cluster-name.
	ClusterName string
	// ClusterCIDRs are the pods' networks, from --cluster-cidr.
	ClusterCIDRs []netip.Prefix
	// Combined says which part owns a Node. It is set once [Provider.NewParts] has returned.
	Combined *instances.Combined

	file       string
	partConfig *partConfig
	parts      []Part // those that are switched on; Provider.New makes one without a name
}

// Path resolves a path from the config file, relative to that file.
func (s Setup[C]) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(s.file), path)
}

// Secret returns the secret that the config gives either as value, or in a file. The file's
// path is relative to the config file. See the tag fileOf of [Decode].
func (s Setup[C]) Secret(value, file string) (*restapi.Secret, error) {
	if file != "" {
		file = s.Path(file)
	}
	return restapi.NewSecret(value, file)
}

// setupFlags are the flags that every command needs to build the adapter.
type setupFlags struct {
	provider, cloudConfig, instancesConfig, clusterName, clusterCIDR string
}

const instancesConfigUsage = "A file with the sections instances and nodeGroups, " +
	"for a --cloud-config that has another format, or for none."

// A session is a provider with its config files read and its adapters built.
type session[C, S any] struct {
	config configuration[C]
	setup  Setup[C]
}

func (s session[C, S]) hasSeveralParts() bool { return len(s.setup.parts) > 1 }

// adapter returns what answers for all nodes.
func (s session[C, S]) adapter() adapter {
	if s.hasSeveralParts() {
		return s.setup.Combined
	}
	return s.setup.parts[0].adapter
}

// servers returns the mapper of the first part whose server type is S, or nil.
func (s session[C, S]) servers() *mapper.Mapper[S] {
	for _, p := range s.setup.parts {
		if typed, ok := p.adapter.(typedAdapter[S]); ok {
			return typed.Mapper()
		}
	}
	return nil
}

// An adjustment is a command's change to the options of a part, whose name is empty without parts.
type adjustment func(part string, options *instances.Options)

// open reads the config files, lets the command adjust the options, and builds the adapter.
func (p Provider[C, S]) open(
	ctx context.Context, flags setupFlags, recorder record.EventRecorder, adjust adjustment,
) (session[C, S], error) {
	var none session[C, S]
	if flags.provider != p.Name {
		return none, fmt.Errorf("--cloud-provider is %q, but this CCM is %q; correct the flag or leave it out",
			flags.provider, p.Name)
	}

	cidrs, err := parseCIDRs(flags.clusterCIDR)
	if err != nil {
		if p.NewRoutes != nil || len(p.Controllers) > 0 {
			return none, err
		}
		// Upstream reads the flag only for routes, so a CCM without them starts with any value.
		klog.ErrorS(err, "Ignoring a flag")
	}

	config, err := loadConfig(flags, p.DecodeConfig)
	if err != nil {
		return none, err
	}
	setup := Setup[C]{
		Config:       config.provider,
		Options:      config.instances.Options(),
		Recorder:     recorder,
		ClusterName:  flags.clusterName,
		ClusterCIDRs: cidrs,
		file:         flags.cloudConfig,
	}

	if p.NewParts == nil {
		err = p.buildAdapter(ctx, &setup, config.instances, adjust)
	} else {
		err = p.buildParts(ctx, &setup, config.instances, adjust)
	}
	if err != nil && flags.cloudConfig == "" {
		return none, fmt.Errorf("setting up %s without a config file (pass --cloud-config FILE if it needs one): %w",
			p.Name, err)
	}
	if err != nil {
		return none, fmt.Errorf("setting up %s with --cloud-config %q: %w", p.Name, flags.cloudConfig, err)
	}
	return session[C, S]{config: config, setup: setup}, nil
}

func (p Provider[C, S]) buildAdapter(
	ctx context.Context, setup *Setup[C], section instancesSection, adjust adjustment,
) error {
	if len(section.Parts) > 0 {
		return errors.New("instances.parts: this CCM has no parts; put the keys directly under instances")
	}

	adjust("", &setup.Options)
	adapter, err := p.New(ctx, *setup)
	if err != nil {
		return err
	}
	if adapter == nil {
		return errors.New("it returned no adapter; report this bug to the CCM's maintainers")
	}

	setup.parts = []Part{NewPart("", adapter)}
	return nil
}

func (p Provider[C, S]) buildParts(
	ctx context.Context, setup *Setup[C], section instancesSection, adjust adjustment,
) error {
	setup.partConfig = &partConfig{sections: section.Parts, adjust: adjust}
	parts, err := p.NewParts(ctx, *setup)
	if err != nil {
		return err
	}
	if err := setup.partConfig.check(parts); err != nil {
		return err
	}

	setup.parts, setup.Combined, err = combine(parts)
	return err
}

// noEvents returns a recorder that drops every event.
func noEvents() record.EventRecorder { return &record.FakeRecorder{} }

func parseCIDRs(list string) ([]netip.Prefix, error) {
	list = strings.TrimSpace(list)
	if list == "" {
		return nil, nil
	}

	var cidrs []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		cidr, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("--cluster-cidr: %q is no network; write it like 10.244.0.0/16,fd00::/48", text)
		}
		cidrs = append(cidrs, cidr.Masked())
	}
	return cidrs, nil
}
