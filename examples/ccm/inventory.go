package main

// The format of the inventory.

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/instances/ccm"
	"github.com/instancekit/instancekit/mapper"
)

type inventory struct {
	Servers []*server `json:"servers" required:"true"`

	byID map[string]*server
}

type server struct {
	ID         string            `json:"id" required:"true"`
	Name       string            `json:"name" required:"true"`
	State      state             `json:"state" required:"true"`
	Type       string            `json:"type"`
	Region     string            `json:"region"`
	Zone       string            `json:"zone"`
	Addresses  []address         `json:"addresses"`
	Tags       map[string]string `json:"tags"`
	Aliases    []string          `json:"aliases"`
	SystemUUID string            `json:"systemUUID"`
	Labels     map[string]string `json:"labels"`
}

type address struct {
	Type    addressType `json:"type" required:"true"`
	Address string      `json:"address" required:"true"`
}

type state string

var states = map[string]mapper.State{
	"starting":    mapper.StateStarting,
	"running":     mapper.StateRunning,
	"stopping":    mapper.StateStopping,
	"stopped":     mapper.StateStopped,
	"terminating": mapper.StateTerminating,
	"terminated":  mapper.StateTerminated,
	"unknown":     mapper.StateUnknown,
}

func (s *state) UnmarshalText(text []byte) error {
	word := strings.ToLower(string(text))
	if _, ok := states[word]; !ok {
		return fmt.Errorf("%q is no state; "+
			"use starting, running, stopping, stopped, terminating, terminated or unknown", text)
	}
	*s = state(word)
	return nil
}

type addressType v1.NodeAddressType

func (t *addressType) UnmarshalText(text []byte) error {
	types := []v1.NodeAddressType{
		v1.NodeInternalIP, v1.NodeExternalIP, v1.NodeHostName, v1.NodeInternalDNS, v1.NodeExternalDNS,
	}
	for _, known := range types {
		if strings.EqualFold(string(text), string(known)) {
			*t = addressType(known)
			return nil
		}
	}
	return fmt.Errorf("%q is no address type; use InternalIP, ExternalIP, Hostname, InternalDNS or ExternalDNS", text)
}

func parseInventory(path string, data []byte) (*inventory, error) {
	inv, err := ccm.Decode[inventory](path, data)
	if err != nil {
		return nil, err
	}

	inv.byID = make(map[string]*server, len(inv.Servers))
	for i, s := range inv.Servers {
		if err := inv.check(s); err != nil {
			return nil, fmt.Errorf("%s: servers[%d]: %w", path, i, err)
		}
		inv.byID[s.ID] = s
	}
	return &inv, nil
}

func (inv *inventory) check(s *server) error {
	switch {
	case s == nil:
		return errors.New("the item is empty; complete it or remove it")
	case ids.ID(s.ID).Err() != nil:
		return fmt.Errorf(`%q is no id; use letters, digits, ".", "_" and "-"`, s.ID)
	case inv.byID[s.ID] != nil:
		return fmt.Errorf("%q and %q both have the id %q; give each its own", inv.byID[s.ID].Name, s.Name, s.ID)
	case len(strings.Fields(s.Name)) != 1 || strings.TrimSpace(s.Name) != s.Name:
		return fmt.Errorf("the name %q has a space, which no node's name has; remove it", s.Name)
	}

	for _, a := range s.Addresses {
		if _, err := netip.ParseAddr(a.Address); err != nil && strings.HasSuffix(string(a.Type), "IP") {
			return fmt.Errorf("the %s of %q, %q, is no IP address; write it like 192.0.2.10", a.Type, s.Name, a.Address)
		}
	}
	return nil
}
