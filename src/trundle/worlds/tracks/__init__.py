"""Roads for a camera car: random loops, users' tracks, and places on them."""
