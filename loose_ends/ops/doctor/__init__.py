"""`loose-ends doctor`: what is wrong with an installation, and the fix. It changes nothing."""
