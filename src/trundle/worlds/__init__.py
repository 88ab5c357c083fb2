"""Where robots drive: shapes, maps, buildings, routes and people."""
