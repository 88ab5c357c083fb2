"""Follow a leader, on the route that it drove (Gryaznov et al. 2022, doi 10.56304/S2304487X22020055)."""
