"""The Lua that makes each of the Valkey store's operations atomic.

Keys, all under `linkpilot:`:

    meta       hash: format, and the profiles' lineage and revision
    profiles   hash: name -> record
    epochs     hash: cell -> the newest epoch. Only a writer with this epoch may store.
    sequences  hash: cell -> the last change stored in that epoch
    leases     sorted set: cell -> when its lease ends, in ms on Valkey's clock
    wanted     set: cells that another server has asked for
    cell:NAME  hash: key -> a small record; POINTER and key -> the field of a large one

A script holds up all of Valkey, so none carries much. Large records are staged beforehand, a few
at a time, in fields of their own. They become part of the cell when a script points to them.

KEYS are the first six above, and then the hashes of the cells that the request lists. ARGV[1] is
the request as JSON. Records follow it, and the request refers to them by position.
"""

from linkpilot.service.state.store import DISPOSABLE_KEY

SHARED_KEYS = ("meta", "profiles", "epochs", "sequences", "leases", "wanted")
POINTER, STAGED = "\x01", "\x02"  # begin fields; no key holds a control character

_PRELUDE = """
local request = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local meta, profiles, epochs, sequences, leases, wanted = unpack(KEYS, 1, 6)
local pointer, staged = '\\1', '\\2'

local function listed(index) return KEYS[6 + index] end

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

-- Each update is a key with null, a record's position, or the field in which it was staged.
local function update(hash, updates)
  for _, pair in ipairs(updates) do
    local key, record = unpack(pair)
    redis.call('HDEL', hash, key, pointer .. key)
    if type(record) == 'number' then
      redis.call('HSET', hash, key, ARGV[record])
    elseif type(record) == 'string' then
      redis.call('HSET', hash, pointer .. key, record)
    end
  end
end

local function drop_unused(hash)
  local fields, used = redis.call('HKEYS', hash), {}
  for _, field in ipairs(fields) do
    if field:sub(1, 1) == pointer then used[redis.call('HGET', hash, field)] = true end
  end
  for _, field in ipairs(fields) do
    if field:sub(1, 1) == staged and not used[field] then redis.call('HDEL', hash, field) end
  end
end

-- An older store's profiles are rewritten before any of its cells.
local function revise_profiles()
  redis.call('HINCRBY', meta, 'revision', 1)
  redis.call('HSET', meta, 'format', request.format)
end
"""

READ_PROFILES = f"""{_PRELUDE}
return {{revision(), redis.call('HGETALL', profiles)}}
"""

WRITE_PROFILES = f"""{_PRELUDE}
local found = revision()
if found[1] ~= request.revision[1] or found[2] ~= request.revision[2] then return 0 end
revise_profiles()
update(profiles, request.updates)
return 1
"""

READ_CELL = f"""{_PRELUDE}
local found = {{}}
for _, field in ipairs(redis.call('HKEYS', listed(1))) do
  if field:sub(1, 1) ~= staged then
    table.insert(found, {{field, redis.call('HGET', listed(1), field)}})
  end
end
return found
"""

STAGE = f"""{_PRELUDE}
if epoch_of(request.cell) ~= request.epoch then return end
if request.is_first then drop_unused(listed(1)) end  -- left by a change that failed
for index, field in ipairs(request.fields) do
  redis.call('HSET', listed(1), field, ARGV[index + 1])
end
"""

WRITE_CELLS = f"""{_PRELUDE}
local function is_staged(hash, updates)
  for _, pair in ipairs(updates) do
    if type(pair[2]) == 'string' and redis.call('HEXISTS', hash, pair[2]) == 0 then return false end
  end
  return true
end

local refused = {{}}
for index, change in ipairs(request.changes) do
  local hash, cell, updates, whole, epoch, sequence = listed(index), unpack(change)
  local last = tonumber(redis.call('HGET', sequences, cell)) or -1
  local is_next = sequence == last + 1 or whole and sequence > last
  if epoch_of(cell) == epoch and is_next and is_staged(hash, updates) then
    -- First, because a Valkey out of memory refuses only a script's first write.
    redis.call('HSET', sequences, cell, sequence)
    for _, field in ipairs(whole and redis.call('HKEYS', hash) or {{}}) do
      if field:sub(1, 1) ~= staged then redis.call('HDEL', hash, field) end
    end
    update(hash, updates)
    drop_unused(hash)
  else
    table.insert(refused, cell)
  end
end
return refused
"""

# For each cell, old or new, it lists the cell's hash and then the one prepared in its place.
REPLACE = f"""{_PRELUDE}
local known = {{}}
for index, cell in ipairs(request.cells) do
  known[cell[1]] = true
  if redis.call('HLEN', listed(2 * index)) ~= cell[2] then
    return redis.error_reply('ERR part of the back-up was lost before it was whole')
  end
end
for _, cell in ipairs(redis.call('HKEYS', epochs)) do
  if not known[cell] then return 0 end
end
revision()
revise_profiles()
redis.call('UNLINK', profiles)
update(profiles, request.profiles)
for index, cell in ipairs(request.cells) do
  begin_epoch(cell[1], 0)
  redis.call('UNLINK', listed(2 * index - 1))
  if cell[2] > 0 then
    redis.call('PERSIST', listed(2 * index))
    redis.call('RENAME', listed(2 * index), listed(2 * index - 1))
  end
end
return 1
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
for index, cell in ipairs(request.cells) do
  local hash = listed(index)
  if (tonumber(redis.call('ZSCORE', leases, cell)) or now) <= now - request.idle_ms then
    if redis.call('EXISTS', hash) == 0 or redis.call('HEXISTS', hash, '{DISPOSABLE_KEY}') == 1 then
      redis.call('UNLINK', hash)
      redis.call('HDEL', epochs, cell)
      redis.call('HDEL', sequences, cell)
      redis.call('SREM', wanted, cell)
    end
    redis.call('ZREM', leases, cell)
  end
end
"""
