package main

// The format of the inventory.

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
)

// maxValues bounds the parser's memory for a file of very short values.
const maxValues = 1_000_000

type inventory struct {
	Servers []*server `json:"servers" required:"true"`

	byID map[string]*server
	// problems has an error for each record with a bad value.
	problems []error
	// doubt is the first of them that could hide a server: a record that lacks a usable id, or that
	// looks like the end of a file that is cut short.
	doubt error
}

type server struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	State      string            `json:"state"`
	Type       string            `json:"type"`
	Region     string            `json:"region"`
	Zone       string            `json:"zone"`
	Addresses  []address         `json:"addresses"`
	Tags       map[string]string `json:"tags"`
	Aliases    []string          `json:"aliases"`
	SystemUUID string            `json:"systemUUID"`
	Labels     map[string]string `json:"labels"`

	// Err says what is wrong with the record. Its server exists, but has no state and no metadata.
	Err error `json:"-"`
}

type address struct {
	Type    v1.NodeAddressType `json:"type"`
	Address string             `json:"address"`
}

var states = map[string]mapper.State{
	"starting":    mapper.StateStarting,
	"running":     mapper.StateRunning,
	"stopping":    mapper.StateStopping,
	"stopped":     mapper.StateStopped,
	"suspended":   mapper.StateSuspended,
	"terminating": mapper.StateTerminating,
	"terminated":  mapper.StateTerminated,
	"unknown":     mapper.StateUnknown,
}

var addressTypes = []v1.NodeAddressType{
	v1.NodeInternalIP, v1.NodeExternalIP, v1.NodeHostName, v1.NodeInternalDNS, v1.NodeExternalDNS,
}

// parseInventory fails if the file's structure is wrong, because a slip of indentation or a lost "- "
// can swallow other records. A bad value affects only its own record.
func parseInventory(path string, data []byte) (*inventory, error) {
	if bytes.Count(data, []byte("\n"))+bytes.Count(data, []byte(",")) > maxValues {
		return nil, fmt.Errorf("%s has more lines and commas than the limit of %d; check that it is the right file",
			path, maxValues)
	}
	inv, err := ccm.Decode[inventory](path, data)
	if err != nil {
		return nil, err
	}

	records := inv.Servers
	inv.Servers = make([]*server, 0, len(records))
	inv.byID = make(map[string]*server, len(records))
	for i, s := range records {
		if s == nil {
			return nil, fmt.Errorf("%s: servers[%d]: the item is empty; complete it or remove it", path, i)
		}
		inv.add(s, func(err error) error { return fmt.Errorf("%s: servers[%d]: %w", path, i, err) })
	}
	if len(records) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
		inv.doubt = cmp.Or(inv.doubt, records[len(records)-1].Err)
	}
	return &inv, nil
}

// add checks a record. locate adds the record's place to an error.
func (inv *inventory) add(s *server, locate func(error) error) {
	s.normalize()
	if err := s.checkIdentity(); err != nil {
		s.Err = locate(err)
		inv.doubt = cmp.Or(inv.doubt, s.Err)
	} else if err := s.checkValues(); err != nil {
		s.Err = locate(err)
	}

	if first := inv.byID[s.ID]; first != nil && s.ID != "" {
		// Nobody can tell which is meant, so the node of either finds one record with this error.
		s.Err = locate(fmt.Errorf("%q and %q both have the id %q; give each its own", first.Name, s.Name, s.ID))
		first.Err = s.Err
		first.Aliases = append(append(first.Aliases, s.Name), s.Aliases...)
	} else {
		inv.byID[s.ID] = s
		inv.Servers = append(inv.Servers, s)
	}

	if s.Err != nil {
		inv.problems = append(inv.problems, s.Err)
	}
}

// normalize drops the spaces around each value, and corrects the letter case of our own words.
func (s *server) normalize() {
	for _, text := range []*string{&s.ID, &s.Name, &s.State, &s.Type, &s.Region, &s.Zone, &s.SystemUUID} {
		*text = strings.TrimSpace(*text)
	}
	s.State = strings.ToLower(s.State)
	s.Tags = trimmed(s.Tags)
	s.Labels = trimmed(s.Labels)

	for i, alias := range s.Aliases {
		s.Aliases[i] = strings.TrimSpace(alias)
	}
	for i, a := range s.Addresses {
		s.Addresses[i].Address = strings.TrimSpace(a.Address)
		for _, known := range addressTypes {
			if strings.EqualFold(strings.TrimSpace(string(a.Type)), string(known)) {
				s.Addresses[i].Type = known
			}
		}
	}
}

func trimmed(pairs map[string]string) map[string]string {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		value := pairs[key]
		delete(pairs, key)
		pairs[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return pairs
}

func (s *server) checkIdentity() error {
	if s.ID == "" || s.Name == "" || s.State == "" {
		return errors.New("a server needs an id, a name and a state; add what is missing")
	}
	if ids.ID(s.ID).Err() != nil {
		return fmt.Errorf(`%q is no id; use letters, digits, ".", "_" and "-"`, s.ID)
	}
	return nil
}

func (s *server) checkValues() error {
	if _, ok := states[s.State]; !ok {
		return fmt.Errorf("%q is no state; use one of %s",
			s.State, strings.Join(slices.Sorted(maps.Keys(states)), ", "))
	}

	for _, a := range s.Addresses {
		_, notIP := netip.ParseAddr(a.Address)
		switch {
		case !slices.Contains(addressTypes, a.Type):
			return fmt.Errorf("%q is no address type; use one of %s", a.Type, addressTypes)
		case a.Address == "":
			return fmt.Errorf("the %s of %q has no address; add it", a.Type, s.Name)
		case notIP != nil && (a.Type == v1.NodeInternalIP || a.Type == v1.NodeExternalIP):
			return fmt.Errorf("the %s of %q, %q, is no IP address; write it like 192.0.2.10", a.Type, s.Name, a.Address)
		}
	}
	return nil
}
