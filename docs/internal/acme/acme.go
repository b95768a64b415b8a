// Package acme is the made-up cloud SDK of the docs' examples. It keeps its VMs in memory.
package acme

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// ErrNoSuchVM is the SDK's not-found error.
var ErrNoSuchVM = errors.New("no such VM")

// VM is a virtual machine.
type VM struct{ ID, Name, Power, Size, Zone, IP string }

// Client is a client, and the cloud behind it.
type Client struct {
	mu      sync.Mutex
	vms     []VM
	created int
	status  int
}

// NewClient returns a client of an empty cloud.
func NewClient(_ string) *Client { return &Client{} }

func (c *Client) find(ctx context.Context, match func(VM) bool) (vms []*VM, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status != 0 {
		return nil, fmt.Errorf("status %d", c.status)
	}
	for _, vm := range c.vms {
		if match(vm) {
			vms = append(vms, &vm)
		}
	}
	return vms, ctx.Err()
}

// Get returns a VM by ID.
func (c *Client) Get(ctx context.Context, id string) (*VM, error) {
	vms, err := c.find(ctx, func(vm VM) bool { return vm.ID == id })
	if err != nil || len(vms) == 0 {
		return nil, cmp.Or(err, ErrNoSuchVM)
	}
	return vms[0], nil
}

// Search returns the VMs whose names contain text.
func (c *Client) Search(ctx context.Context, text string) ([]*VM, error) {
	return c.find(ctx, func(vm VM) bool { return strings.Contains(vm.Name, text) })
}

// Page returns the VMs after a cursor, two at a time.
func (c *Client) Page(ctx context.Context, cursor string) (vms []*VM, next string, err error) {
	if vms, err = c.find(ctx, func(vm VM) bool { return vm.ID > cursor }); len(vms) > 2 {
		vms, next = vms[:2], vms[1].ID
	}
	return vms, next, err
}

// Create starts a VM, and returns its ID.
func (c *Client) Create(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.created++
	id := fmt.Sprintf("vm-%04d", c.created)
	c.vms = append(c.vms, VM{ID: id, Name: name, Power: "on", Size: "small", Zone: "north-a", IP: fmt.Sprint("192.0.2.", c.created)})
	return id
}

// SetPower turns a VM "on" or "off".
func (c *Client) SetPower(id, power string) error {
	return c.change(id, func(i int) { c.vms[i].Power = power })
}

// Delete destroys a VM.
func (c *Client) Delete(id string) error {
	return c.change(id, func(i int) { c.vms = slices.Delete(c.vms, i, i+1) })
}

func (c *Client) change(id string, change func(int)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.vms, func(vm VM) bool { return vm.ID == id })
	if i < 0 {
		return ErrNoSuchVM
	}
	change(i)
	return nil
}

// FailWith makes every read fail with an HTTP status, or work again after 0.
func (c *Client) FailWith(status int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status = status
}

// Port is a network interface of a VM.
type Port struct{ IP string }

// PortsOf returns the ports of one VM.
func (c *Client) PortsOf(ctx context.Context, vmID string) ([]Port, error) {
	vm, err := c.Get(ctx, vmID)
	if err != nil {
		return nil, err
	}
	return []Port{{IP: vm.IP}}, nil
}

// PortsByVM returns one page of all ports, by the ID of their VM.
func (c *Client) PortsByVM(ctx context.Context, token string) (map[string][]Port, string, error) {
	vms, next, err := c.Page(ctx, token)
	ports := map[string][]Port{}
	for _, vm := range vms {
		ports[vm.ID] = []Port{{IP: vm.IP}}
	}
	return ports, next, err
}
