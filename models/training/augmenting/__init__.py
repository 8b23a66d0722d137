"""Takes played again with other voices, rooms, noises and cameras."""
