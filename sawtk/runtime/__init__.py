"""The process, its device, and hardware-specific optimizations."""
