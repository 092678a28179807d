"""The Lua that makes each of the Valkey store's operations atomic.

Keys, all under `linkpilot:`:

    meta       hash: format, and the profiles' lineage and revision
    profiles   hash: name -> record
    cell:NAME  hash: key -> record
    epochs     hash: cell -> the newest epoch. Only a writer with this epoch may store.
    sequences  hash: cell -> the last change stored in that epoch
    leases     sorted set: cell -> when its lease ends, in ms on Valkey's clock
    wanted     set: cells that another server has asked for

ARGV[1] is the request as JSON. Records follow it, and the request refers to them by position.
"""

_PRELUDE = """
local request = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local meta, profiles = 'linkpilot:meta', 'linkpilot:profiles'
local epochs, sequences = 'linkpilot:epochs', 'linkpilot:sequences'
local leases, wanted = 'linkpilot:leases', 'linkpilot:wanted'

local function records_of(cell) return 'linkpilot:cell:' .. cell end

local function epoch_of(cell) return tonumber(redis.call('HGET', epochs, cell)) or 0 end

-- Epochs follow the clock, so that they keep rising even if Valkey loses its data.
local function begin_epoch(cell, lease_ms)
  local epoch = math.max(epoch_of(cell) + 1, now)
  redis.call('HSET', epochs, cell, epoch)
  redis.call('HSET', sequences, cell, 0)
  redis.call('ZADD', leases, now + lease_ms, cell)
  redis.call('SREM', wanted, cell)
  return epoch
end

local function revision()
  if redis.call('EXISTS', meta) == 0 then
    redis.call('HSET', meta, 'format', request.format, 'lineage', now, 'revision', 0)
  end
  local found = redis.call('HMGET', meta, 'lineage', 'revision')
  return {tonumber(found[1]), tonumber(found[2])}
end

local function update(key, updates)
  for _, pair in ipairs(updates) do
    if pair[2] == cjson.null then
      redis.call('HDEL', key, pair[1])
    else
      redis.call('HSET', key, pair[1], ARGV[pair[2]])
    end
  end
end
"""

READ_PROFILES = f"""{_PRELUDE}
return {{revision(), redis.call('HGETALL', profiles)}}
"""

WRITE_PROFILES = f"""{_PRELUDE}
local found = revision()
if found[1] ~= request.revision[1] or found[2] ~= request.revision[2] then return 0 end
redis.call('HINCRBY', meta, 'revision', 1)
update(profiles, request.updates)
return 1
"""

CELL_NAMES = f"""{_PRELUDE}
local names = {{}}
for _, cell in ipairs(redis.call('HKEYS', epochs)) do
  if redis.call('EXISTS', records_of(cell)) == 1 then table.insert(names, cell) end
end
return names
"""

WRITE_CELLS = f"""{_PRELUDE}
local refused = {{}}
for _, change in ipairs(request.changes) do
  local cell, updates, whole, epoch, sequence = unpack(change)
  local last = tonumber(redis.call('HGET', sequences, cell)) or -1
  if epoch_of(cell) == epoch and (sequence == last + 1 or whole and sequence > last) then
    -- First, because a Valkey out of memory refuses only a script's first write.
    redis.call('HSET', sequences, cell, sequence)
    if whole then redis.call('UNLINK', records_of(cell)) end
    update(records_of(cell), updates)
  else
    table.insert(refused, cell)
  end
end
return refused
"""

REPLACE = f"""{_PRELUDE}
revision()
redis.call('HINCRBY', meta, 'revision', 1)
redis.call('UNLINK', profiles)
update(profiles, request.profiles)
for _, cell in ipairs(redis.call('HKEYS', epochs)) do
  begin_epoch(cell, 0)
  redis.call('UNLINK', records_of(cell))
end
for _, change in ipairs(request.changes) do
  begin_epoch(change[1], 0)
  update(records_of(change[1]), change[2])
end
"""

CLAIM = f"""{_PRELUDE}
local granted = {{}}
for _, cell in ipairs(request.cells) do
  if (tonumber(redis.call('ZSCORE', leases, cell)) or 0) <= now then
    table.insert(granted, {{cell, begin_epoch(cell, request.lease_ms)}})
  else
    redis.call('SADD', wanted, cell)
  end
end
return granted
"""

RENEW = f"""{_PRELUDE}
local lost, asked_for, forgotten = {{}}, {{}}, {{}}
for cell, epoch in pairs(request.epochs) do
  local newest = epoch_of(cell)
  if newest > epoch then
    table.insert(lost, cell)
  else
    redis.call('ZADD', leases, now + request.lease_ms, cell)
    if newest < epoch then
      redis.call('HSET', epochs, cell, epoch)
      redis.call('HSET', sequences, cell, -1)
    end
    if tonumber(redis.call('HGET', sequences, cell)) < request.sequences[cell] then
      table.insert(forgotten, cell)
    end
    if redis.call('SISMEMBER', wanted, cell) == 1 then table.insert(asked_for, cell) end
  end
end
return {{revision(), lost, asked_for, forgotten}}
"""

RELEASE = f"""{_PRELUDE}
for cell, epoch in pairs(request.epochs) do
  if epoch_of(cell) == epoch then begin_epoch(cell, 0) end
end
"""

DELETE_ABANDONED = f"""{_PRELUDE}
local ended_by = now - request.idle_ms
for _, cell in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', ended_by, 'LIMIT', 0, 64)) do
  redis.call('UNLINK', records_of(cell))
  redis.call('HDEL', epochs, cell)
  redis.call('HDEL', sequences, cell)
  redis.call('ZREM', leases, cell)
  redis.call('SREM', wanted, cell)
end
"""
