"""What the wire protocols share: accepting clients, buffers, TLS and back-pressure."""
