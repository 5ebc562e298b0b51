"""Every patch to torch or to another package. Each is given what it needs, and imports no part of the device."""
