"""Joiners, movers and leavers: SCIM, directory exports, and invitations by e-mail."""
