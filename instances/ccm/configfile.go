package ccm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/instancekit/instancekit/instances/ccm/internal/strict"
	"github.com/instancekit/instancekit/instances/nodesync"
)

const maxConfigSize = 1 << 20

// sections are the library's keys of a file, and all of an --instances-config. An absent one is nil.
type sections struct {
	Instances  *instancesSection `json:"instances"`
	NodeGroups *groupsConfig     `json:"nodeGroups"`
}

// instancesSection has the options that all parts share, and those of each.
type instancesSection struct {
	Config
	Parts map[string]strict.Given[Config] `json:"parts"`
	// Sync is for the whole CCM, so a part has no such key.
	Sync nodesync.Options `json:"sync"`
}

// configFile is a whole --cloud-config. The provider's keys stand beside ours.
type configFile[C any] struct {
	Provider C        `json:",inline"`
	Sections sections `json:",inline"`
}

// configuration is what --cloud-config and --instances-config say together.
type configuration[C any] struct {
	provider   C
	instances  instancesSection
	nodeGroups groupsConfig
}

func loadConfig[C any](flags setupFlags, decode func([]byte) (C, error)) (configuration[C], error) {
	var none configuration[C]
	cloud, err := loadCloudConfig(flags.cloudConfig, decode)
	if err != nil {
		return none, err
	}
	own, err := loadInstancesConfig(flags.instancesConfig)
	if err != nil {
		return none, err
	}

	inBoth := func(section string) error {
		return fmt.Errorf("the section %s is in both --cloud-config %q and --instances-config %q; remove it from one",
			section, flags.cloudConfig, flags.instancesConfig)
	}
	if cloud.Sections.Instances != nil && own.Instances != nil {
		return none, inBoth("instances")
	}
	if cloud.Sections.NodeGroups != nil && own.NodeGroups != nil {
		return none, inBoth("nodeGroups")
	}

	return configuration[C]{
		provider:   cloud.Provider,
		instances:  *cmp.Or(cloud.Sections.Instances, own.Instances, &instancesSection{}),
		nodeGroups: *cmp.Or(cloud.Sections.NodeGroups, own.NodeGroups, &groupsConfig{}),
	}, nil
}

// loadCloudConfig offers the file to the provider's decoder, which may be nil, and then to ours.
func loadCloudConfig[C any](path string, decode func([]byte) (C, error)) (configFile[C], error) {
	data, err := readConfig(path)
	if err != nil {
		return configFile[C]{}, fmt.Errorf("--cloud-config: %w", err)
	}

	if decode != nil && path != "" {
		provider, err := strict.With(path, data, decode)
		if !errors.Is(err, errors.ErrUnsupported) {
			return configFile[C]{Provider: provider}, err
		}
	}

	name := cmp.Or(path, "no --cloud-config given")
	config, err := Decode[configFile[C]](name, data)
	if err != nil && path == "" {
		// There is no file to add a missing key to.
		text := strings.ReplaceAll(err.Error(), "; add it", "; pass --cloud-config FILE with this key")
		return config, errors.New(text)
	}
	if err != nil {
		return config, err
	}
	return config, config.Sections.validate(name)
}

func loadInstancesConfig(path string) (sections, error) {
	data, err := readConfig(path)
	if err != nil {
		return sections{}, fmt.Errorf("--instances-config: %w", err)
	}

	config, err := Decode[sections](path, data)
	if err != nil {
		return config, err
	}
	return config, config.validate(path)
}

func (s sections) validate(file string) error {
	var errs []error
	if s.Instances != nil {
		errs = append(errs, within(file+": instances.", s.Instances.Options().Validate()))
		errs = append(errs, within(file+": instances.sync.", s.Instances.Sync.Validate()))
		for _, name := range slices.Sorted(maps.Keys(s.Instances.Parts)) {
			err := s.Instances.Parts[name].Value.Options().Validate()
			errs = append(errs, within(file+": instances.parts."+name+".", err))
		}
	}
	if s.NodeGroups != nil {
		errs = append(errs, within(file+": nodeGroups.", s.NodeGroups.validate()))
	}
	return errors.Join(errs...)
}

// within puts a prefix before each line of an error.
func within(prefix string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(prefix + strings.ReplaceAll(err.Error(), "\n", "\n"+prefix))
}

// readConfig returns no data for an empty path, so that defaults and environment variables apply.
func readConfig(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}

	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; check the path", err)
	}
	defer file.Close()

	data, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	if err != nil {
		return nil, fmt.Errorf("%w; check the path", err)
	}
	if len(data) > maxConfigSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB; check that it is the right file",
			path, maxConfigSize>>20)
	}
	return data, nil
}
