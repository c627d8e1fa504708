"""`loose-ends demo`: a sample shop, the agent that works in it, and the people who review that agent."""
