"""The kgml command: one file a command."""
