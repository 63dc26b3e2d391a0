-- Runs a batch of operations. ARGV[1] is the batch, as encode.go encodes it. The
-- other arguments are the hash fields that it uses; index i refers to ARGV[i + 1].
local HOLD, PEEK, SETTLE = 1, 2, 3
local GRANTED, REFUSED, STALE, BLOCKED, CLOSED = 1, 2, 3, 4, 5
local CHECK_SIZE, CHARGE_SIZE, SETTLE_SIZE = 12, 52, 36
local ARGV = ARGV
local batch = ARGV[1]

local function fetchValues()
  local values = call('HMGET', STATE, unpack(ARGV, 2, #ARGV < 4000 and #ARGV or 4000))
  for i = 4001, #ARGV do values[i - 1] = call('HGET', STATE, ARGV[i]) end
  return values
end

local values = fetchValues()
local err = checkFormat(values[1])
if err then return err end
local sequence, minSequence = values[3] and unpackStruct('<d', values[3], 9) or 0
now, minSequence = unpackStruct('<dd', batch)
if sequence < minSequence then return pack('<dd', 0, sequence) end -- a write of this session is lost
if now < 0 then
  local time = call('TIME')
  now = time[1] * 1000000 + time[2]
end
if values[2] then nextLeaseExpiry, sweepBacklog, cursor = unpackStruct(UPKEEP_FORMAT, values[2]) end
local storedLeaseExpiry, storedBacklog = nextLeaseExpiry, sweepBacklog
if nextLeaseExpiry <= now then
  err = expireLeases() -- if it fails, as for a read-only user, only peeks can run
  values = fetchValues()
end

-- Nothing is written until the whole batch has been decided. The reply is a count
-- of numbers, the numbers, and then the strings. The first numbers are the time and, after
-- a write, the session's sequence number.
local meters, pages, changed = {nil, nil, nil, nil, nil, nil, nil, nil}, {}, {nil, nil, nil, nil, nil, nil, nil, nil, nil, nil}
local numbers, n, strings = {0, now, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, 3, {}
local addedLeases, removedLeases, addedNotes, deletedFields
local offset = 17

while offset <= #batch do
  local kind, id, page, bit, count
  kind, id, page, bit, count, offset = unpackStruct('<BIIdI', batch, offset)
  if err and kind ~= PEEK then return handleWriteError(err) end
  local closed = pages[page] or values[page] and unpackStruct('<d', values[page], 9) or 0
  pages[page] = closed
  local record, isClosed = values[id], closed % (2 * bit) >= bit

  if kind == SETTLE then
    local grantedAt, isLeaseActive = record and unpackStruct('<d', record, 9), record and #record > 16
    for _ = 1, count do
      local i, expires, span, hold, used = unpackStruct('<Idddd', batch, offset)
      local m = meters[i] or decodeMeter(values[i])
      meters[i], offset = m, offset + SETTLE_SIZE
      if record then
        chargeMeter(m, grantedAt, expires, span, isLeaseActive and used or used - hold, isLeaseActive and -hold or 0, 0)
        changed[i] = true
      end
      numbers[n + 1], numbers[n + 2], numbers[n + 3], n = m.spent, m.held, m.extra, n + 3
    end
    if isLeaseActive then
      removedLeases = removedLeases or {nil}
      removedLeases[#removedLeases + 1] = ARGV[id + 1]
    end
    if record then values[id], changed[id] = false, true end
    if not isClosed then
      if closed == 0 then sweepBacklog = sweepBacklog + 2 end
      pages[page], changed[page] = closed + bit, true
    end
  else
    local from, to, note, text, lease, heldAmounts, unlessCount, blocker
    from, to, note, text, lease, heldAmounts, unlessCount, offset = unpackStruct('<ddIIc0dIc0I', batch, offset)
    local outcome = GRANTED
    for u = 1, unlessCount do
      local value = values[unpackStruct('<I', batch, offset)]
      if value and not blocker then blocker = pack('<IIc0', u - 1, #value, value) end
      offset = offset + 4
    end
    for _ = 1, count do
      local i, available = unpackStruct('<Id', batch, offset)
      local m = meters[i] or decodeMeter(values[i])
      meters[i], offset = m, offset + CHECK_SIZE
      -- In this order of operations, rounding cannot change the result.
      if available - m.spent < m.held - m.extra then outcome = REFUSED end
    end
    outcome = record and GRANTED or isClosed and CLOSED or blocker and BLOCKED or (now < from or now >= to) and STALE or outcome
    n = n + 1
    numbers[n] = outcome
    if outcome == BLOCKED then strings[#strings + 1] = blocker end

    local shouldApply = outcome == GRANTED and kind ~= PEEK and not record
    for part = 0, outcome <= REFUSED and count - 1 or -1 do
      local i, limit, expires, span, spend, hold, extra = unpackStruct('<Idddddd', batch, offset + part * CHARGE_SIZE)
      local m = meters[i]
      if shouldApply then
        if m.lastExpiry == 0 then sweepBacklog = sweepBacklog + 2 end
        chargeMeter(m, now, expires, span, spend, hold, extra)
        m.limit, changed[i] = extra == 0 and limit or m.limit, true
      end
      if kind == PEEK or outcome == REFUSED then
        strings[#strings + 1] = pack('<I', 80 + #m.otherSlots) .. encodeMeter(m)
      else
        numbers[n + 1], numbers[n + 2], numbers[n + 3], n = m.spent, m.held, m.extra, n + 3
      end
    end
    offset = offset + count * CHARGE_SIZE

    if shouldApply and kind == HOLD and (count > 0 or note > 0) then
      local leaseEnd = now + lease
      values[id], changed[id] = pack('<dd', leaseEnd + (lease > 0 and LATE_SETTLE or ID_RETENTION), now) .. heldAmounts, true
      if heldAmounts == '' then
        sweepBacklog = sweepBacklog + 2
      else
        addedLeases = addedLeases or {nil, nil}
        addedLeases[#addedLeases + 1] = leaseEnd
        addedLeases[#addedLeases + 1] = ARGV[id + 1]
        if leaseEnd < nextLeaseExpiry then nextLeaseExpiry = leaseEnd end
      end
    end
    if shouldApply and note > 0 then
      values[note], changed[note] = text ~= '' and text, true
      addedNotes = addedNotes or {}
      addedNotes[#addedNotes + 1] = 0
      addedNotes[#addedNotes + 1] = ARGV[note + 1]
    end
  end
end

if next(changed) then
  numbers[3] = sequence + 1
  if sequence == 0 then sweepBacklog = sweepBacklog + 2 end
  local changes, c = {ARGV[4], pack('<dd', now + SESSION_RETENTION, sequence + 1), nil, nil, nil, nil, nil, nil, nil, nil, nil, nil}, 2
  if not values[1] then changes[3], changes[4], c = 'format', '1', 4 end
  if nextLeaseExpiry ~= storedLeaseExpiry or sweepBacklog ~= storedBacklog then
    changes[c + 1], changes[c + 2], c = 'upkeep', pack(UPKEEP_FORMAT, nextLeaseExpiry, sweepBacklog, cursor), c + 2
  end
  for i = 4, #ARGV - 1 do
    if changed[i] then
      local value = meters[i] and encodeMeter(meters[i]) or pages[i] and pack('<dd', now + ID_RETENTION, pages[i]) or values[i]
      if value then
        changes[c + 1], changes[c + 2], c = ARGV[i + 1], value, c + 2
      else
        deletedFields = deletedFields or {nil}
        deletedFields[#deletedFields + 1] = ARGV[i + 1]
      end
    end
  end
  -- A stale entry in LEASES or NOTES is harmless, so add to them first and remove last.
  err = addedLeases and writeList('ZADD', LEASES, addedLeases) or addedNotes and writeList('ZADD', NOTES, addedNotes)
    or writeList('HSET', STATE, changes) or deletedFields and writeList('HDEL', STATE, deletedFields)
    or removedLeases and writeList('ZREM', LEASES, removedLeases)
    or addedNotes and deletedFields and writeList('ZREM', NOTES, deletedFields)
  if err then return handleWriteError(err) end
  if sweepBacklog >= MIN_SWEEP_FIELDS then sweepFields() end
end

numbers[1] = n
local reply = ''
for from = 1, n, 4000 do
  local to = n < from + 4000 and n or from + 3999
  reply = reply .. pack('<' .. string.rep('d', to - from + 1), unpack(numbers, from, to))
end
return strings[1] and reply .. table.concat(strings) or reply
