package main

// Reading an inventory that someone may be writing.

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"k8s.io/klog/v2"
)

const (
	// maxInventorySize can be served in 1 GiB.
	maxInventorySize = 8 << 20
	// settleTime is how long a file must be left alone before we take it as written.
	settleTime = 200 * time.Millisecond
	// coarsestClock is the step of the coarsest file system's times. Within it a file can
	// change and keep its time.
	coarsestClock = 2 * time.Second
)

type inventoryFile struct {
	path string

	mu       sync.Mutex
	info     fs.FileInfo // from the last read; nil if the file may have changed without a new time
	data     []byte      // what parsed and err are the result of
	lastGood []byte      // the last content that was valid
	parsed   *inventory
	err      error
}

// read returns the file's present content, and parses it only if it has changed.
func (f *inventoryFile) read(ctx context.Context) (*inventory, error) {
	for ctx.Err() == nil {
		info, err := f.stat()
		if err != nil {
			return nil, err
		}

		age := time.Since(info.ModTime())
		if age >= 0 && age < settleTime {
			time.Sleep(settleTime - age)
			continue
		}

		if inv, changing, err := f.load(info, age); !changing {
			return inv, err
		}
	}
	return nil, ctx.Err()
}

func (f *inventoryFile) stat() (fs.FileInfo, error) {
	info, err := os.Stat(f.path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; restore the file, or correct the key inventory in the config", err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file; correct the key inventory in the config", f.path)
	case info.Size() > maxInventorySize:
		return nil, fmt.Errorf("%s has %d MiB, and the limit is %d; check that it is the right file",
			f.path, (info.Size()-1)>>20+1, maxInventorySize>>20)
	default:
		return info, nil
	}
}

// load reads the file that info describes. changing is true if it was written meanwhile.
func (f *inventoryFile) load(info fs.FileInfo, age time.Duration) (_ *inventory, changing bool, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.info != nil && unchanged(f.info, info) {
		return f.parsed, false, f.err
	}

	data, err := os.ReadFile(f.path)
	if err != nil {
		return nil, false, fmt.Errorf("%w; let the CCM read the file", err)
	}
	if after, err := os.Stat(f.path); err != nil || !unchanged(info, after) {
		return nil, true, nil
	}

	f.info = info
	if age.Abs() < coarsestClock {
		f.info = nil
	}

	if f.data == nil || !bytes.Equal(data, f.data) {
		f.data = data
		f.parsed, f.err = f.parse(data)
		if f.err == nil {
			f.lastGood = data
		}
	}
	return f.parsed, false, f.err
}

func (f *inventoryFile) parse(data []byte) (*inventory, error) {
	inv, err := parseInventory(f.path, data)
	if err == nil && cutShort(data, f.lastGood) {
		return nil, fmt.Errorf("%s is its last version cut off within a line; "+
			"finish writing it, or if it is complete, end it with a newline", f.path)
	}
	if err == nil && len(inv.problems) > 0 {
		klog.ErrorS(inv.problems[0], "The inventory has records that cannot be used", "records", len(inv.problems))
	}
	return inv, err
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// cutShort catches an interrupted rewrite that happens to be valid YAML. One that ends at
// the end of a line cannot be told from an edit that removes the last servers.
func cutShort(data, last []byte) bool {
	rest, isPrefix := bytes.CutPrefix(last, data)
	return isPrefix && len(bytes.TrimSpace(rest)) > 0 && !bytes.HasSuffix(data, []byte("\n"))
}
