"""Memory resources."""
