"""When things are due: working hours, deadlines, the chain, lapses and automatic looks. It saves nothing."""
