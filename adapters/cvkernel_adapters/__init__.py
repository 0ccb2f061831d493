"""An adapter per framework. Import them from `cvkernel.adapters`."""
