"""An identity of the sidecar's own: certificate requests, and their approver."""
