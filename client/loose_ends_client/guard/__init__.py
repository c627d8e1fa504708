"""The transaction guard: it runs each declared step once, or stops and escalates to a person."""
