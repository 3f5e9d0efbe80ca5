openapi: 3.0.3
info: {title: Awkward, version: 2024-01-01}
servers:
  - url: https://{region}.awkward.invalid/v1
    variables: {region: {default: eu}}
security: [{header_key: []}]
paths:
  x-note: not a path
  /pets/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/Verbose"
    get:
      summary: Fetch a pet
      parameters:
        - {name: id, in: query, schema: {type: integer}}
        - {name: verbose, in: query, description: Say more., schema: {type: boolean}}
        - {name: x-api-key, in: header, required: true, schema: {type: string}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: Host, in: header, schema: {type: string}}
        - {name: theme, in: cookie, schema: {type: string}}
      responses: &pet
        200:
          description: The pet.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}
    put:
      operationId: pets.replace
      requestBody: {$ref: "#/components/requestBodies/Pet"}
      responses: *pet
  /pets:
    post:
      operationId: pets/replace
      requestBody:
        required: true
        content: {application/vnd.pets+json: {schema: {type: array, items: {type: string}}}}
  /search/{shades}/{sizes}/{at}:
    get:
      operationId: search
      security: [{query_key: []}]
      parameters:
        - {name: shades, in: path, required: true, schema: &list {type: array, items: {type: string}}}
        - {name: sizes, in: path, required: true, style: matrix, explode: true, schema: *list}
        - {name: at, in: path, required: true, style: label, schema: *list}
        - {name: tag, in: query, schema: *list}
        - {name: csv, in: query, explode: no, schema: *list}
        - {name: pipes, in: query, style: pipeDelimited, schema: *list}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: extra, in: query, schema: {type: object}}
        - {name: where, in: query, content: {application/json: {schema: {type: object}}}}
        - {name: "page[size]", in: query, schema: {type: integer}}
        - {name: key, in: query, schema: {type: string}}
  /login:
    post:
      operationId: login
      security: [{basic: []}]
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {properties: {scopes: *list, meta: {type: object}}}
            encoding: {meta: {style: deepObject, explode: true}}
  /health:
    get: {operationId: health, security: []}
  /files:
    post:
      requestBody: {content: {multipart/form-data: {schema: {properties: {file: {type: string, format: binary}}}}}}
    get:
      parameters: [{$ref: "other.yaml#/Page"}]
    put:
      parameters: [{name: nowhere}]
  "@elsewhere.invalid/":
    get: {}
components:
  securitySchemes:
    header_key: {type: apiKey, in: header, name: X-API-Key}
    query_key: {type: apiKey, in: query, name: key}
    basic: {type: http, scheme: Basic}
  parameters:
    Verbose: {name: verbose, in: query, schema: {type: string}}
  requestBodies:
    Pet:
      required: true
      content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}
  schemas:
    Named:
      type: object
      required: [serial, name, password]
      properties:
        serial: {type: integer, readOnly: true}
        password: {type: string, writeOnly: true}
        name: {type: string, pattern: '^\p{L}+$', example: Rex}
    Pet:
      allOf:
        - $ref: "#/components/schemas/Named"
        - properties:
            id: {type: string, required: true}
            weight: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 1e3, exclusiveMaximum: false}
            country: {type: string, enum: [NO, SE, 007], nullable: true}
            born: {type: string, default: 2020-01-01}
            parent: {$ref: "#/components/schemas/Pet"}
