{"kind": "List", "items": [{"Metadata": {"Name": "0123", "labels": {"rack": 7, "spot": "no", "version": 1.10}, "creationTimestamp": null},
  "newField": {"of": ["a", "later", "release"]},
  "status": {"capacity": {"cpu": 2}, "conditions": [{"type": "ready", "status": true},
   {"type": "networkunavailable", "status": false}, {"type": "Other", "status": "fine"}]}}]}
---
---
kind: List
items: []
---
all: &all
- {"metadata": {"name": 456, "labels": {"rack": 8, "spot": "no", "version": 1.10}, "creationTimestamp": {}},
  "spec": {"ProviderId": "example://2", "unschedulable": "yes"},
  "status": {"capacity": {"cpu": 2}, "conditions": [{"type": "ready", "status": true},
   {"type": "networkunavailable", "status": false}, {"type": "Other", "status": "fine"}]}}
<<: {kind: List, items: *all}
