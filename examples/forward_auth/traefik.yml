# Dynamic configuration that protects the application on port 3000.
# For one machine: see docs/forward-auth.md for TLS.
http:
  routers:
    wiki:
      rule: Host(`localhost`)
      middlewares: [login, keyatlas-headers, keyatlas-auth, remove-keyatlas-token]
      service: wiki
    wiki-keyatlas:
      rule: Host(`localhost`) && PathPrefix(`/_keyatlas/`)
      middlewares: [login, keyatlas-headers]
      service: keyatlas

  middlewares:
    login:
      basicAuth:
        usersFile: /etc/traefik/wiki.htpasswd
        headerField: X-Keyatlas-User
        removeHeader: true
    keyatlas-headers:
      headers:
        customRequestHeaders:
          X-Keyatlas-Token: '{{ env "KEYATLAS_TOKEN" }}'
          X-Keyatlas-Application: wiki
    keyatlas-auth:
      forwardAuth:
        address: http://127.0.0.1:8501/_keyatlas/auth
        trustForwardHeader: false
    # Without this, the application would receive the token.
    remove-keyatlas-token:
      headers:
        customRequestHeaders:
          X-Keyatlas-Token: ""

  services:
    wiki:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
    keyatlas:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8501
