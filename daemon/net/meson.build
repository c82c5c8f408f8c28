libwebsockets = dependency('libwebsockets', version: '>= 4.0')
openssl = dependency('openssl', version: '>= 1.1.1')
net_uses = [stream_dep, job_dep, web_dep, libwebsockets, openssl]

mosquitto = dependency('libmosquitto', version: '>= 2.0', required: get_option('mqtt'))
net_uses += mosquitto
publish_sources = files(
  'publish/courier.c',
  'publish/letter.c',
  mosquitto.found() ? 'publish/mqtt.c' : 'publish/mqtt_missing.c',
  'publish/publisher.c',
  'publish/publishers.c',
  'publish/relay.c',
  'publish/summaries.c',
)

net_lib = static_library(
  'net',
  'acceptor.c',
  'access.c',
  'capacity.c',
  'client.c',
  'connection.c',
  'credentials.c',
  'exchange.c',
  'form.c',
  'greeting.c',
  'listener.c',
  'lobby.c',
  'metrics.c',
  'order.c',
  'query.c',
  'request.c',
  'response.c',
  'routes.c',
  'sender.c',
  'server.c',
  'status.c',
  'tls.c',
  'token.c',
  'viewer.c',
  'websocket.c',
  publish_sources,
  dependencies: net_uses,
)
net_dep = declare_dependency(link_with: net_lib, dependencies: net_uses)
