"""Every chip that foothill has is an A2 or an A3."""

npuarch = "DAV_2201"
